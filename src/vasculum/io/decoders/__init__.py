"""One module for each decoding library or format, imported when a file needs it.

Each implements `base.Decoder` and has its signature in `io.signatures`.
"""
