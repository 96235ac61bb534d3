"""Games from elsewhere: OpenSpiel, a C++ plug-in, or a Python file."""
