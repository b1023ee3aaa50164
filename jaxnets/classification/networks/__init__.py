"""The classifiers' architectures. Each is a module with `Config`, `init`, `apply` and `loss`."""

ARCHITECTURES = {
    "ngrams": "jaxnets.classification.networks.ngrams",
    "tabular": "jaxnets.classification.networks.tabular",
    "mlp": "jaxnets.classification.networks.mlp",
    "cnn": "jaxnets.classification.networks.cnn",
    "rnn": "jaxnets.classification.networks.rnn",
}
"""The module of each value of `model`. They are imported on use."""
