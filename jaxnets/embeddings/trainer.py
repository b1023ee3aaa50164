"""Train word vectors: options → corpus → plan → job → model."""

from collections.abc import Collection, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace

from jaxnets.data.corpus import Corpus, VocabularyLimits, open_corpus
from jaxnets.data.documents import CorpusReader, Documents
from jaxnets.data.phrases import join_corpus_phrases
from jaxnets.data.sources import collect_paths
from jaxnets.data.tokenizer import Tokenizer
from jaxnets.embeddings.dataset import Dataset, index_base_words
from jaxnets.embeddings.model import WordVectors
from jaxnets.embeddings.options import Config, TrainOptions
from jaxnets.embeddings.plan import Hardware, Plan, make_plan
from jaxnets.embeddings.pretrained import open_vectors
from jaxnets.options import accept_options
from jaxnets.training import cluster
from jaxnets.training.device import get_device_info
from jaxnets.training.driver import BaseRun
lazy from jaxnets.data.events import read_sessions
lazy from jaxnets.embeddings.job import DivergenceError, EmbeddingJob

_INHERITED_SETTINGS = ("objective", "window", "negatives", "subwords", "phrases", "phrase_threshold")
_FINE_TUNING_DEFAULTS = Config(epochs=5, learning_rate=0.01)
"""Lower than a small corpus's own defaults, which would move its words away from the rest of the model."""


def _resolve_config(run: BaseRun[TrainOptions], base: WordVectors | None) -> Config:
    """Combine the options with the settings of any base model and of any run that is being resumed."""
    config = Config()
    if base is not None:
        inherited = {name: base.config[name] for name in _INHERITED_SETTINGS if name in base.config}
        config = replace(_FINE_TUNING_DEFAULTS, dim=base.dim, **inherited)
    if run.checkpoint and run.checkpoint.is_resuming:
        # The defaults of these depend on the machine, and on the release that wrote the checkpoint.
        names = ("workers", "epochs", "learning_rate") if run.checkpoint.is_migrated else ("workers",)
        config = replace(config, **{name: run.saved_settings.get(name) for name in names})
    config = replace(config, **run.options.select(Config))
    run.check_settings({name: value for name, value in asdict(config).items() if value is not None})
    return config


def _select_tokenizer(options: TrainOptions, base: WordVectors | None) -> Tokenizer:
    if options.tokenized or options.group_by:
        return Tokenizer.WHITESPACE
    return Tokenizer.WORDS if base is None else base.tokenizer


def _describe_corpus(corpus: Corpus, config: Config) -> str:
    summary = corpus.summary
    parts = [
        f"read {summary.tokens:,} tokens",
        f"`min_count={config.min_count}` removed {summary.rare_tokens:,} tokens of {summary.rare_words:,} words",
    ]
    if config.max_vocab:
        parts.append(f"`max_vocab` removed {summary.surplus_tokens:,} tokens of {summary.surplus_words:,} words")
    return "; ".join([*parts, f"{len(corpus.words):,} words remain"])


def _describe_plan(plan: Plan, device_name: str) -> str:
    workers = "1 worker" if plan.worker_count == 1 else f"{plan.worker_count} workers"
    epochs = "1 epoch" if plan.epochs == 1 else f"{plan.epochs} epochs"
    return (
        f"{plan.config.objective} on {device_name}: {workers}, {plan.config.dim} dimensions, {epochs}, "
        f"learning rate {plan.learning_rate:g}"
    )


@contextmanager
def _read_corpus(
    data: Documents, run: BaseRun[TrainOptions], config: Config, tokenizer: Tokenizer, known_words: Collection[str]
) -> Generator[Corpus]:
    options = run.options
    reader = CorpusReader(tokenizer, options.encoding, options.field, options.format, run.output_paths)
    if options.group_by:
        data = read_sessions(
            data,
            options.group_by,
            options.order_by,
            options.field[0] if options.field else None,
            encoding=options.encoding,
            format=options.format,
            outputs=run.output_paths,
        )
    limits = VocabularyLimits(config.min_count, config.max_vocab, known_words)
    with ExitStack() as stack:
        with run.progress.track("reading", "words"):
            corpus = stack.enter_context(open_corpus(reader.read_chunks(data), tokenizer, limits, run.progress.advance))
        run.log_info(_describe_corpus(corpus, config))
        for _ in range(config.phrases):
            corpus = join_corpus_phrases(corpus, limits, config.phrase_threshold)
            run.log_info(f"joined {corpus.phrase_count:,} phrases")
        yield corpus


@accept_options(TrainOptions)
def train(data: Documents, options: TrainOptions) -> WordVectors:
    """Learn word vectors with word2vec's objectives (Mikolov et al. 2013).

    >>> model = train(["the cat sat", "the dog sat", "a car drove", "a bus drove"] * 50, dim=8)
    >>> model.similar("cat")[0].word
    'dog'

    Args:
        data: A path, a list of paths, or any iterable of texts or token lists. It is read once.

    Returns:
        The vectors, which are also saved to any `output`.

    Raises:
        InputError: If the input or an option is invalid, or if training diverges.
    """
    run = BaseRun(options, collect_paths(data, options.from_))
    base = open_vectors(options.from_, options.dim)
    config = _resolve_config(run, base)
    tokenizer = _select_tokenizer(options, base)
    base_rows = index_base_words(base, tokenizer)

    with ThreadPoolExecutor(1) as executor:
        jax_startup = executor.submit(get_device_info)  # JAX starts while the text is read
        with _read_corpus(data, run, config, tokenizer, base_rows) as corpus:
            jax_startup.result()
            device = get_device_info()  # again, since `jax.default_device` is local to a thread
            hardware = Hardware(device.free_memory, len(cluster.get_devices()), cluster.count_processes())
            plan = make_plan(corpus, config, hardware)
            # A model of token lists must not normalise its queries.
            dataset = Dataset(corpus, tokenizer if corpus.has_text or base else Tokenizer.WHITESPACE, base, base_rows)
            if base is not None:
                run.log_info(f"{dataset.new_word_count:,} of them are new to the model")
            run.log_info(_describe_plan(plan, device.name))
            return _execute_job(run, EmbeddingJob(dataset, plan))


def _execute_job(run: BaseRun[TrainOptions], job: EmbeddingJob) -> WordVectors:
    with job:
        try:
            return run.execute(job)
        except DivergenceError:
            if run.checkpoint and cluster.is_leader():  # it would block a run with a lower learning rate
                run.checkpoint.path.unlink(missing_ok=True)
            raise
