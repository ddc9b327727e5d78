"""Answers typed requests. The command line, batches, suites and the web server all call this package.

`requests` declares the options of each command. The modules beside it have the public Python functions that answer the
requests. `running` adds the reading and writing of files, and `processes` runs a request in a subprocess.
"""
