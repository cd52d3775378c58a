"""Adapt sentence embeddings to BANKING77's 77 intents, and score the search that they give.

    python examples/banking77.py banking77.csv
    python examples/banking77.py banking77.csv --set closed=true --components 32

The file has the columns text, split ("train" or "test") and label. This needs the extra `models`.
The first run downloads the model (90 MB) and embeds the texts, and later runs reuse both.
"""

import subprocess
import sys

COMMAND = "evaluate --test split=test --method adapter --text-model Xenova/all-MiniLM-L6-v2"

sys.exit(subprocess.call([sys.executable, "-m", "nearwise", *COMMAND.split(), *sys.argv[1:]]))
