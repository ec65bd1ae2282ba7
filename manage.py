#!/usr/bin/env python
from ctxadmin.__main__ import main

if __name__ == "__main__":
    main()
