"""As much of FlatBuffers as TOSA and TFLite use, driven by a schema that is given as data.

The binary and the text form both read into, and are written from, a *document*: a table is a dict
of the fields that are present, a vector a tuple, a vector of bytes a buffer, and an enumerator its
name (or its number, if it has no name). A union `x` is the two fields `x_type` and `x`.
"""
