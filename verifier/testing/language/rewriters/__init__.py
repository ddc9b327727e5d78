"""One way to rewrite a text in each module. A new one is a module and a row of `rewriting.REWRITERS`."""
