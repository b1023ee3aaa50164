"""Show the phrases that activate a CNN's filters: which package of the standard library does a comment come from?

    .venv/bin/python experiments/slides/phrases.py

The comments of one file stay on one side of the validation split. The image is build/phrases.png.
"""

import re
import sysconfig
from pathlib import Path

from matplotlib.figure import Figure

from jaxnets import classification
from jaxnets.figures import save_figure

PACKAGES = ("asyncio", "email", "importlib", "unittest", "xml")
COMMENT_BLOCK = re.compile(r"(?m)(?:^ *# .{20,}\n){1,4}")
TEXTS = ["wake up the event loop when the task is cancelled", "fold a long header line before the message is sent"]


def read_comments(max_file_count: int | None) -> list[dict[str, str]]:
    library = Path(sysconfig.get_path("stdlib"))
    return [
        {"label": package, "file": str(path), "text": block.replace("#", " ")}
        for package in PACKAGES
        for path in sorted((library / package).rglob("*.py"))[:max_file_count]
        for block in COMMENT_BLOCK.findall(path.read_text())
    ]


def main(max_file_count: int | None = None, filter_count: int = 100, epochs: int | None = None) -> None:
    rows = read_comments(max_file_count)
    model = classification.train(rows, model="cnn", group="file", hidden=filter_count, epochs=epochs)
    if report := model.validation:
        print(f"accuracy {report['accuracy']:.1%} on {report.rows} comments from other files")

    figure = Figure(figsize=(7, 3.5), layout="constrained")
    all_axes = figure.subplots(len(TEXTS), sharex=True)
    for axes, text, (label, phrases) in zip(all_axes, TEXTS, model.explain(TEXTS), strict=True):
        print(f"{text} → {label}:", ", ".join(f"{phrase} ({margin:+.2f})" for phrase, margin in phrases))
        margin_by_phrase = dict(reversed(phrases))
        axes.barh(list(margin_by_phrase), list(margin_by_phrase.values()))
        axes.set_title(f"{text} → {label}", fontsize=10)
    Path("build").mkdir(exist_ok=True)
    save_figure(figure, "build/phrases.png")


if __name__ == "__main__":
    main()
