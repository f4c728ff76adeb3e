"""A sphere for data of any size, with its centre confined to the span of a few landmarks."""
