"""Give the site the repository's own layout, so that a link works there as on a Git host."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

BESIDE_THE_DOCS = ["*.md", "LICENSE", "ray_cluster.yaml", "deploy/*", "sweeps/studies/*.yaml"]
"""The files outside `docs` that a page may link to. README.md becomes the home page."""


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root = Path(config.docs_dir).parent
    others = [file for file in files if file.src_dir != config.docs_dir]
    docs = [file for file in files if file.src_dir == config.docs_dir]
    paths = [f"docs/{file.src_uri}" for file in docs if not file.inclusion.is_excluded()]
    paths += [str(p.relative_to(root)) for pattern in BESIDE_THE_DOCS for p in root.glob(pattern)]
    ours = [File(path, str(root), config.site_dir, config.use_directory_urls) for path in paths]
    return Files([*others, *(file for file in ours if not file.src_uri.endswith((".py", ".pyc")))])
