"""Real runs of Accelerate and of Hugging Face's Trainer that record the rows they receive."""

from itertools import islice

import torch
import transformers
from accelerate import Accelerator, DataLoaderConfiguration

import nbfeed
from support.ranks import refusal_of
from support.row_feeds import numbered, rows_of


def accelerator(**options):
    return Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**options))


def passes(loader, count=3, limit=None):
    return [batch for _ in range(count) for batch in rows_of(islice(loader, limit))]


class Recorder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.trained = torch.nn.Linear(1, 1), []

    def forward(self, row, t, t_mask, labels=None):
        if self.training:
            self.trained.append(row.tolist())
        return {"loss": self.layer(row[:, None].float()).mean(), "rows": row}


# Some versions of Transformers load a checkpoint onto "cpu:0", a device that torch does not know.
torch.serialization.register_package(
    0, lambda _: None, lambda storage, device: storage if device.startswith("cpu") else None
)


def hugging_face(train, evaluation=None, resume=None, dataset=None, **options):
    class FeedTrainer(transformers.Trainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(train.to_loader())

        def get_eval_dataloader(self, eval_dataset=None):
            return self.accelerator.prepare(evaluation.to_loader())

    arguments = transformers.TrainingArguments(
        "trained", num_train_epochs=3, use_cpu=True, report_to=[], disable_tqdm=True, **options
    )
    trainer = (FeedTrainer if dataset is None else transformers.Trainer)(
        model := Recorder(), arguments, train_dataset=dataset
    )
    trainer.train(resume_from_checkpoint=resume)
    return model.trained, trainer


def watched_loader(is_watched_first):
    """The rows of three epochs, and the report of a watch inside or outside of `prepare`."""
    loader = torch.utils.data.DataLoader(torch.arange(64), 4, shuffle=True)
    if is_watched_first:
        prepared = accelerator().prepare(watched := nbfeed.watch(loader))
    else:
        prepared = watched = nbfeed.watch(accelerator().prepare(loader))
    rows = [[row for batch in prepared for row in batch.tolist()] for _ in range(3)]
    return rows, watched.report.checked[0], [finding.code for finding in watched.report.findings]


def on_several_ranks():
    usual, result = accelerator(), {}
    for name, feed, workers in [
        ("even", numbered(90), 0),
        ("odd", numbered(100), 2),
        ("one left over", numbered(97), 0),
        ("dropped", numbered(108, drop_remainder=True), 0),
    ]:
        result[name] = passes(usual.prepare(feed.to_loader(num_workers=workers)))
    result["watched"] = [watched_loader(is_first) for is_first in (True, False)]
    unseeded = numbered(seed=None)
    result["unseeded"] = passes(usual.prepare(unseeded.to_loader())), unseeded.seed
    result["another unseeded"] = passes(usual.prepare(numbered(seed=None).to_loader()))
    read_by_one = numbered()
    if usual.is_main_process:
        list(read_by_one)
    result["read by one"] = passes(usual.prepare(unprepared := read_by_one.to_loader()))
    result["limited"] = passes(usual.prepare(numbered().to_loader()), limit=2)
    feed = numbered()
    result["hook"] = [b for _ in range(3) for b in passes(usual.prepare(feed.to_loader()), 1)]
    loader = usual.prepare(numbered().to_loader())
    if usual.is_main_process:
        next(iter(loader))
    result["after a look"] = passes(loader)

    for rows in (3, 96, 97, 100):
        loader = usual.prepare(numbered(rows, shuffle=False).to_loader())
        result[f"gathered {rows}"] = [usual.gather_for_metrics(b["row"]).tolist() for b in loader]
    loader = accelerator(even_batches=False).prepare(numbered(shuffle=False).to_loader())
    result["not filled"] = passes(loader, 1)

    loader = usual.prepare(numbered().to_loader())
    loader.set_epoch(1)
    result["skipped"] = passes(usual.skip_first_batches(loader, 3), 1) + passes(loader, 1)

    stateful = accelerator(use_stateful_dataloader=True)
    loader = stateful.prepare(numbered().to_loader())
    passes(loader, 1), passes(loader, 1, limit=3)
    state, blind = loader.state_dict(), stateful.prepare(numbered().to_loader())
    loader = stateful.prepare(numbered().to_loader())
    loader.load_state_dict(state), blind.load_state_dict(state), loader.set_epoch(1)
    result["stateful"] = passes(loader, 2)

    replica = numbered(96).replica(usual.num_processes, usual.process_index)
    iterable = torch.utils.data.DataLoader(numbered().to_torch(), None)
    drawn = usual.prepare(numbered(seed=None).to_loader())
    result["refusals"] = [
        refusal_of(lambda: passes(usual.prepare(replica.to_loader()))),
        refusal_of(lambda: passes(usual.prepare(iterable))),
        refusal_of(lambda: passes(accelerator(split_batches=True).prepare(feed.to_loader()))),
        refusal_of(lambda: passes(blind)),
        refusal_of(unprepared.state_dict),
        refusal_of(lambda: passes(usual.skip_first_batches(drawn, 3))),
    ]

    evaluation = numbered(shuffle=False).map(lambda x: x | {"labels": x["row"]})
    result["trainer"], trainer = hugging_face(numbered(), evaluation, save_steps=10)
    trainer.compute_metrics = lambda seen: {"rows": seen.predictions.tolist()}
    result["evaluated"] = trainer.evaluate()["eval_rows"]
    result["trainer resumed"], _ = hugging_face(numbered(), resume="trained/checkpoint-10")
    return result
