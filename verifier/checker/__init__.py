"""Checks certificates. Of the project it imports only `frontends`, which reads the model and VNN-LIB.

It trusts nothing in a certificate but the question, which it reports. docs/certificates.md gives an order in which to
read it.
"""
