"""The architectures of pretrained encoders. Each follows the contract of `jaxnets.nn.Network`."""
