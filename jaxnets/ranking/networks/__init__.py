"""The built-in scorers. Each is one module and one entry of `jaxnets.ranking.options.ARCHITECTURES`."""
