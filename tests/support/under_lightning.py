"""Real Lightning runs that record the rows which each step receives."""

import os

import lightning
import torch
from lightning.pytorch.callbacks import BasePredictionWriter, ModelCheckpoint
from torchdata.stateful_dataloader import StatefulDataLoader

import nbfeed
from support.ranks import refusal_of
from support.row_feeds import numbered

RANKS = int(os.environ.get("WORLD_SIZE", "1"))


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.trained, self.validated = [], []

    def training_step(self, batch):
        self.trained.append(batch["row"].tolist())
        return self.layer(batch["row"][:, None].float()).mean()

    def validation_step(self, batch):
        self.validated.append(batch["row"].tolist())
        rows = batch["row"].float()
        self.log("mean", rows.mean(), batch_size=len(rows), sync_dist=True)

    def predict_step(self, batch):
        return batch["row"].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-6)


class FromHook(Recorder):
    def __init__(self, feed):
        super().__init__()
        self.feed = feed

    def train_dataloader(self):
        return self.feed.to_loader()


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    usual = {"max_epochs": 3, "enable_checkpointing": "callbacks" in options}
    strategy = "ddp" if RANKS > 1 else "auto"
    return lightning.Trainer(
        accelerator="cpu", devices=RANKS, strategy=strategy, **quiet, **usual | options
    )


def fit(loader, validation=None, ckpt_path=None, **options):
    model = Recorder()
    trainer(**options).fit(model, loader, validation, ckpt_path=ckpt_path)
    return model.trained


def checkpointed(loader, folder, validation=None, **options):
    """The batches of an unbroken run, which leaves a checkpoint after each step and epoch."""
    kept = {"dirpath": folder, "save_top_k": -1}
    callbacks = [
        ModelCheckpoint(filename="{step}", every_n_train_steps=1, **kept),
        ModelCheckpoint(filename="{epoch}", every_n_epochs=1, **kept),
    ]
    return fit(loader, validation, callbacks=callbacks, **options)


def stateful(feed, workers):
    return StatefulDataLoader(feed.to_torch(), batch_size=None, num_workers=workers)


class IndexWriter(BasePredictionWriter):
    def write_on_epoch_end(self, trainer, module, predictions, batch_indices):
        self.indices = batch_indices[0]


def watched_loader():
    """The rows of three epochs, and the report of the watch, under Lightning's own sampler."""
    rows = [{"row": row} for row in range(64)]
    watched = nbfeed.watch(torch.utils.data.DataLoader(rows, 4, shuffle=True))
    trained = [row for batch in fit(watched) for row in batch]
    each = len(trained) // 3
    epochs = [trained[start : start + each] for start in range(0, 3 * each, each)]
    return epochs, watched.report.checked[0], [f.code for f in watched.report.findings]


def on_several_ranks():
    rank, result = torch.distributed.get_rank(), {}
    for name, feed, workers in [
        ("even", numbered(90), 0),
        ("odd", numbered(100), 2),
        ("one left over", numbered(97), 0),
        ("dropped", numbered(108, drop_remainder=True), 0),
    ]:
        result[name] = fit(feed.to_loader(num_workers=workers))
    result["watched"] = [watched_loader()]
    unseeded = numbered(seed=None)
    result["unseeded"] = fit(unseeded.to_loader()), unseeded.seed
    trainer(reload_dataloaders_every_n_epochs=1).fit(model := FromHook(numbered()))
    result["hook"] = model.trained

    evaluation = numbered(shuffle=False).to_loader()
    (metrics,) = trainer().validate(model := Recorder(), evaluation, verbose=False)
    result["validated"] = model.validated, metrics["mean"]
    writer = IndexWriter("epoch")
    predicted = trainer(callbacks=[writer]).predict(Recorder(), evaluation)
    result["predicted"] = predicted, writer.indices

    result["unbroken"] = checkpointed(numbered().to_loader(), "saved")
    for workers in (0, 2):
        loader = numbered().to_loader(num_workers=workers)
        result[f"resumed {workers}"] = fit(loader, ckpt_path="saved/step=10.ckpt")

    replica = numbered(96).replica(RANKS, rank)
    result["own replica"] = fit(replica.to_loader(), use_distributed_sampler=False)
    result["iterable replica"] = fit(torch.utils.data.DataLoader(replica.epoch(0).to_torch(), None))
    whole = torch.utils.data.DataLoader(numbered().to_torch(), None)
    result["refusals"] = [
        refusal_of(lambda: fit(replica.to_loader())),
        refusal_of(lambda: fit(numbered().shard(RANKS, rank).to_loader())),
        refusal_of(lambda: fit(whole)),
    ]

    fabric = lightning.Fabric(accelerator="cpu", devices=RANKS, strategy="ddp")
    fabric.launch()
    loader = fabric.setup_dataloaders(numbered().to_loader())
    result["fabric"] = [batch["row"].tolist() for _ in range(3) for batch in loader]
    return result
