import re

from kneetune.cli.commands import COMMANDS, key_rows
from tests.support import ROOT


def test_the_reference_has_every_key_with_its_default_and_meaning():
    page = (ROOT / "docs/config.md").read_text()
    for name in COMMANDS:
        for key, default, meaning in key_rows(name):
            assert f"| `{key}` | `{default}` | {meaning.replace('<', '&lt;')} |" in page


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.is_file(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
