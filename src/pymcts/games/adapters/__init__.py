"""Games from elsewhere: OpenSpiel, an environment, a C++ plug-in, or a Python file."""
