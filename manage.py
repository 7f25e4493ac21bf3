#!/usr/bin/env python
from qrelab.cli import main

if __name__ == "__main__":
    main()
