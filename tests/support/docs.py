import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "dbt_package" / "README.md"]
GUIDES = [
    ROOT / "docs" / f"{name}.md"
    for name in ("getting-started", "when-an-alert-fires", "review-a-pull-request", "production")
]


def examples(language, holding=""):
    """The manual's code blocks, by page and line."""
    found = {}
    for page in PAGES:
        text = page.read_text()
        for block in re.finditer(rf"(?ms)^ *```{language}\n(.*?)^ *```", text):
            if holding in block[1]:
                line = text.count("\n", 0, block.start()) + 1
                found[f"{page.relative_to(ROOT)}:{line}"] = textwrap.dedent(block[1])
    return found
