import re
import subprocess
import sys
from pathlib import Path

UNUSED_MODULES = {"pandas.core", "_pytest", "flax.linen", "scipy"}


def test_training_a_classifier_imports_no_unused_dependency():
    rows = "".join(f"{'good' if row % 2 else 'bad'} film {row},{row % 2}\n" for row in range(100))
    Path("rows.csv").write_text("text,label\n" + rows)
    command = [sys.executable, "-X", "importtime", "-m", "jaxnets", "classify", "train", "rows.csv", "-o", "model"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"^import time:.*\| +(\S+)$", result.stderr, re.MULTILINE))
    assert "AUC" in result.stdout
    assert {"jax", "flax.struct"} <= imported
    assert not imported & UNUSED_MODULES
