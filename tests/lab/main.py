"""What `run`, `build`, `stop` and `restart` execute. It needs only the system's Python."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parent))
    from labkit.cli import main

    sys.exit(main(sys.argv[1:]))
