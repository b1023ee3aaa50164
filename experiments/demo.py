"""Learn word vectors from Python's own standard library, and plot some of them.

    make demo

It takes a few seconds, and writes build/stdlib.model and build/stdlib.png.
"""

import sysconfig
from pathlib import Path

from jaxnets import embeddings

EXCLUDED_DIRECTORIES = {"site-packages", "dist-packages", "test", "idle_test", "encodings"}  # third-party, or tables
WORDS = ["socket", "tuple", "gzip", "thread", "monday", "red", "valueerror", "sha256"]
NEIGHBOUR_COUNT = 6


def main() -> None:
    library = Path(sysconfig.get_path("stdlib"))
    files = sorted(
        path for path in library.rglob("*.py") if EXCLUDED_DIRECTORIES.isdisjoint(path.relative_to(library).parts)
    )
    print(f"Training on {len(files):,} files of Python's standard library.", flush=True)
    model = embeddings.train(files, min_count=20, epochs=10, progress=True)

    words = [word for word in WORDS if word in model]
    for word, neighbours in zip(words, model.similar(words, NEIGHBOUR_COUNT), strict=True):
        print(f"{word:>12}  {', '.join(neighbour.word for neighbour in neighbours)}")

    Path("build").mkdir(exist_ok=True)
    model.save("build/stdlib.model")
    model.plot(words, "build/stdlib.png", neighbours=NEIGHBOUR_COUNT)
    print("The plot is build/stdlib.png. For other words: .venv/bin/jaxnets embed similar build/stdlib.model WORD")


if __name__ == "__main__":
    main()
