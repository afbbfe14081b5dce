"""Can my tool-calling agent move to the new model?

upshift is a command. Its only public Python API is the provider interface, `upshift.providers.__all__`.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
