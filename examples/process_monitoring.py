"""Watch a process, and name the sensor behind an alarm."""

import argparse

import matplotlib.pyplot as plt
from processes import FAULT_START, generated_plant, tennessee_eastman

from svdd import SVDDMonitor
from svdd.plotting import ContributionDisplay, ControlChartDisplay

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--tennessee-eastman",
    metavar="FOLDER",
    help="a clone of github.com/camaramm/tennessee-eastman-profBraatz; default: a generated plant",
)
parser.add_argument("--fault", type=int, default=1, help="1 to 21 for Tennessee Eastman")
parser.add_argument("--save", metavar="FILE", help="write the picture there, and show no window")
arguments = parser.parse_args()
folder = arguments.tennessee_eastman
runs = tennessee_eastman(folder) if folder else generated_plant()
if arguments.fault not in runs.faults:
    parser.error(f"--fault must be one of {list(runs.faults)} for this process")
faulty = runs.faults[arguments.fault]

monitor = SVDDMonitor(false_alarm_rate=0.01).fit(runs.train)
alarms = monitor.predict(faulty) == -1
print(f"False alarms on a second normal run: {(monitor.predict(runs.normal) == -1).mean():.1%}")
print(f"Alarms once the fault has begun: {alarms[FAULT_START:].mean():.1%}")

figure, (left, right) = plt.subplots(
    1, 2, figsize=(9, 3), width_ratios=[2, 1], layout="constrained"
)
ControlChartDisplay.from_estimator(monitor, faulty, ax=left)
# The first alarms point at the cause; later, the controllers spread a fault over the plant.
ContributionDisplay.from_estimator(monitor, faulty[alarms][:100], top=6, ax=right)
if arguments.save:
    figure.savefig(arguments.save, dpi=110)
else:
    plt.show()
