"""What each sensor should read, given the other columns, and how far from that it may stray."""
