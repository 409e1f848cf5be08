"""The schemas of request and response bodies, in one module for each resource.

These models only describe the bodies, for OpenAPI. Request bodies are parsed by the same code as input
files, which gives better error messages. The tests validate the server's responses against these schemas.
"""
