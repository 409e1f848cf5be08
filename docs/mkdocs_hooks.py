"""MkDocs hooks that let the same Markdown serve the repository and the documentation site.

The pages link to each other and to other files by their paths in the repository. On the site, README.md is
the home page, each linked file outside docs/ is shown as a page, and api.md lists every public name.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

import slicewave

DOCS_DIRECTORY = Path(__file__).resolve().parent
REPOSITORY_ROOT = DOCS_DIRECTORY.parent
ROOT_PAGES = {"index.md": REPOSITORY_ROOT / "README.md", "changelog.md": REPOSITORY_ROOT / "CHANGELOG.md"}
RELATIVE_LINK = re.compile(r"(?<=\]\()(?!https?:|#)[^)#\s]+")
API_PLACEHOLDER = "<!-- public names -->"
LANGUAGES = {".py": "python", ".toml": "toml", ".json": "json", ".jsonl": "json"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the pages of `ROOT_PAGES`, and a page for each linked file outside docs/."""
    for uri, path in ROOT_PAGES.items():
        files.append(File.generated(config, uri, content=path.read_text(encoding="utf-8")))
    for path in sorted(find_linked_sources()):
        content = render_source_page(path)
        uri = get_site_uri(path)
        files.append(File.generated(config, uri, content=content, inclusion=InclusionLevel.NOT_IN_NAV))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Point the relative links of `page` at the site's pages, and expand `API_PLACEHOLDER`."""
    uri = page.file.src_uri
    if uri.startswith("repository/"):
        return markdown
    source_directory = ROOT_PAGES.get(uri, DOCS_DIRECTORY / uri).parent

    def rewrite_link(match: re.Match[str]) -> str:
        target = (source_directory / match[0]).resolve()
        return os.path.relpath(get_site_uri(target), start=Path(uri).parent)

    markdown = RELATIVE_LINK.sub(rewrite_link, markdown)
    return markdown.replace(API_PLACEHOLDER, render_api_directives())


def find_linked_sources() -> set[Path]:
    """Return the existing files and directories that a page links to, and that are not on the site."""
    sources = set()
    for page in [*ROOT_PAGES.values(), *DOCS_DIRECTORY.rglob("*.md")]:
        for link in RELATIVE_LINK.findall(page.read_text(encoding="utf-8")):
            target = (page.parent / link).resolve()
            is_on_site = target.is_relative_to(DOCS_DIRECTORY) or target in ROOT_PAGES.values()
            if target.exists() and not is_on_site:
                sources.add(target)
    return sources


def get_site_uri(path: Path) -> str:
    """Return the location of the repository file `path` among the site's sources."""
    for uri, root_page in ROOT_PAGES.items():
        if path == root_page:
            return uri
    if path.is_relative_to(DOCS_DIRECTORY):
        return path.relative_to(DOCS_DIRECTORY).as_posix()
    return f"repository/{path.relative_to(REPOSITORY_ROOT).as_posix()}.md"


def render_source_page(path: Path) -> str:
    """Return a Markdown page with the text of the file `path`, or of each file in the directory `path`."""
    sections = [f"# {path.relative_to(REPOSITORY_ROOT).as_posix()}"]
    source_files = sorted(path.iterdir()) if path.is_dir() else [path]
    for source_file in filter(Path.is_file, source_files):
        language = LANGUAGES.get(source_file.suffix, "text")
        text = source_file.read_text(encoding="utf-8").rstrip()
        sections.append(f'````{language} title="{source_file.name}"\n{text}\n````')
    return "\n\n".join(sections)


def render_api_directives() -> str:
    """Return a mkdocstrings directive for each public name of `slicewave`, with the functions first."""
    names = [name for name in slicewave.__all__ if not name.startswith("_")]
    names.sort(key=lambda name: (name[0].isupper(), name))
    return "\n\n".join(f"::: slicewave.{name}" for name in names)
