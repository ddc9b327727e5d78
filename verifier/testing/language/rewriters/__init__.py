"""Holds one module for each way to rewrite a text. A new rewriter also needs a row in `rewriting.REWRITERS`."""
