"""Time Handrail: python -m tests.benchmarks [PART ...] [--project GIT_FOLDER ...]

Without --project it makes three of its own. A given project is copied, and never changed.
"""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

from tests.benchmarks import inputs, measuring

PARTS = ("start", "steps", "window", "sandbox", "attached", "docker")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--project", type=Path, action="append", help="smallest first")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch, failures = Path(temporary).resolve(), 0
        projects = inputs.make_projects(scratch, arguments.project)
        for name in arguments.parts or PARTS:
            print(f"\n== {name}: {', '.join(each.name for each in projects)}", flush=True)
            # A process each, so that none profits from what another has loaded.
            process = multiprocessing.get_context("spawn").Process(
                target=measuring.run_part, args=(name, projects, scratch / f"home-{name}")
            )
            process.start()
            process.join()
            failures += process.exitcode != 0
    return failures


if __name__ == "__main__":
    raise SystemExit(main())
