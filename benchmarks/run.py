"""Print the tables of docs/benchmarks.md and docs/skill.md: all, or those that are named."""

import sys
from importlib import import_module

BENCHMARKS = (
    "ensemble",
    "evaluate",
    "evaluate_climate",
    "regrid",
    "regrid_grids",
    "areas",
    "daily",
    "daily_skill",
    "dbn",
    "dbn_noise",
    "indices",
    "formats",
    "outputs",
    "survey",
    "scaling",
    "skill",
    "change",
    "change_skill",
)

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n## {name}")
        import_module(name).main()
