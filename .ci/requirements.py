"""Print the requirements of some extras, or of "build" or "run", as pyproject.toml has them."""

import sys
import tomllib
from pathlib import Path

settings = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))
groups = settings["project"]["optional-dependencies"] | {
    "build": settings["build-system"]["requires"],
    "run": settings["project"]["dependencies"],
}
print(*(requirement for name in sys.argv[1:] for requirement in groups[name]), sep="\n")
