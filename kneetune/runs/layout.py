"""The names of all that a run writes in its folder.

config.yaml                      what the run is. It is written first, and its mark makes the folder a run
exams.parquet                    each exam's split, fold and labels
trials/<key>/record.json         what is known of a trial. Replacing it is what commits a checkpoint
trials/<key>/tuning.parquet      the trial's tuning outputs at every epoch
trials/<key>/epoch-<n>-<token>/  a checkpoint: the best weights, and the state to go on from
test.parquet and its like        the outputs of the kept weights, which no choice reads
mirror.json                      where the run's copy in storage is, if it has one
"""

CONFIG = "config.yaml"
EXAMS = "exams.parquet"
MIRROR_NOTE = "mirror.json"
TRIALS = "trials"
RECORD = "record.json"
TUNING = "tuning.parquet"
CHECKPOINT_PREFIX = "epoch-"
CHECKPOINTS = f"{TRIALS}/*/{CHECKPOINT_PREFIX}*"  # as a pattern
EXPORT = "export"
SEGMENTER = "roi"
CURVES = "tensorboard"
CURVES_FILE = "events.out.tfevents.0"
STUDY = "optuna.db"
STUDY_JOURNAL = "optuna.db-journal"  # SQLite's own, during a write

# Views repeat what the records and the exams table say, for people. They are simply written again.
VIEWS = ("trials.csv", "epochs.csv", "splits.csv", CURVES, STUDY, STUDY_JOURNAL)
HELD_OUT = ("test.parquet", "test_slices.parquet", "train.parquet", "tuning.parquet")
RESULTS = ("summary.json", "report.html")
PATIENTS_REPORT = "report-patients.html"  # only `kneetune report` writes it

WRITTEN = (CONFIG, EXAMS, MIRROR_NOTE, TRIALS, EXPORT, SEGMENTER, *VIEWS, *HELD_OUT, *RESULTS, PATIENTS_REPORT)


def trial_files(key: str, with_outputs: bool) -> list[str]:
    """Return the names of a trial's own files in the order of their writing: the record after what it commits."""
    files = [TUNING, RECORD] if with_outputs else [RECORD]
    return [f"{TRIALS}/{key}/{file}" for file in files]
