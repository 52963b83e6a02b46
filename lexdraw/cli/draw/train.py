"""`lexdraw draw train`."""

import argparse
import contextlib
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lexdraw import draw
from lexdraw.cli import common
from lexdraw.cli.common import add_int_flag, create_tqdm, get_explicit_flags, parse_finite_float
from lexdraw.cli.draw import inputs
from lexdraw.errors import UserError
from lexdraw.io.storage import Directory, is_bucket

_MODEL_SIZE_FLAGS = {
    "hidden": "units in each of the encoder and decoder LSTMs",
    "latent": "latent variables per drawing step",
    "window": "the side of a patch, in pixels",
    "read_window": "the side of a read patch (default: the preset's, or 0, which means --window)",
    "draw_steps": "drawing steps per image (default: {steps})",
    "language": "units per direction in the language LSTM, or 0 for none",
    "embedding": "the embedding size, or 0 for one-hot (default: the preset's, or {embedding})",
    "align": "the hidden size of the alignment (default: the preset's, or {align})",
    "parts": "draw N objects in sequence, each in its own frame, with a smaller model",
    "layout": "the width of the parts' layout network (default: the preset's, or 0 for none)",
}


def register_commands(commands: common.Commands) -> None:
    """Declares the command."""
    parser = common.add_command(commands, "train", run_train)
    parser.parameter_flags["hold_out"] = "--no_hold_out"
    description = "the directory for checkpoints, curves and the model"
    parser.add_argument("--workdir", required=True, metavar="DIR", help=description)
    add_int_flag(parser, "checkpoint_every", "save a checkpoint every N steps")
    add_int_flag(parser, "checkpoint_seconds", "save a checkpoint at least every N seconds")
    description = "validate every N steps (default: 1/20 of the run for --data, otherwise 1/10)"
    add_int_flag(parser, "validate_every", description)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    inputs.add_kernels_flag(parser)
    _add_data_flags(parser.add_argument_group("data"))
    _add_recipe_flags(parser.add_argument_group("recipe"))
    _add_loss_flags(parser.add_argument_group("loss"))
    _add_model_flags(parser.add_argument_group("model"))


def _add_data_flags(group: Any) -> None:
    source = group.add_mutually_exclusive_group()
    presets = ["words", "characters", "english", "phrasings", "scenes", "shapes", "binarised_mnist"]
    source.add_argument("--preset", choices=presets, help="the data set (default: {templates})")
    description = "custom caption templates, in TOML (default: those of --preset)"
    source.add_argument("--templates", metavar="FILE", help=description)
    inputs.add_data_flags(group, "custom images: a directory, a caption file or tfds:NAME", source)
    description = "also train on the templates' held-out captions"
    group.add_argument("--no_hold_out", action="store_true", help=description)
    description = "the size to resize --data to (default: {image_size[0]}x{image_size[1]})"
    group.add_argument("--image_size", type=_parse_image_size, metavar="N|HxW", help=description)
    group.add_argument("--grey", action="store_true", help="convert --data to one channel")
    description = "use only the images of --data, and train an unconditional model"
    group.add_argument("--no_captions", action="store_true", help=description)
    description = "the tokens of --data (default: words, or characters for text without spaces)"
    group.add_argument("--tokens", choices=["words", "characters"], help=description)


def _add_recipe_flags(group: Any) -> None:
    recipes = ["best", "quick", "paper"]
    description = "the optimizer and schedule, which the next flags override (default: %(default)s)"
    group.add_argument("--recipe", choices=recipes, default="best", help=description)
    length = group.add_mutually_exclusive_group()
    add_int_flag(length, "epochs", "the number of epochs")
    add_int_flag(length, "steps", "the number of optimizer steps (default: the recipe's)")
    add_int_flag(group, "batch_size", "examples per optimizer step")
    group.add_argument("--learning_rate", type=float, metavar="X", help="the peak learning rate")
    description = "decoupled weight decay, as in AdamW"
    group.add_argument("--weight_decay", type=parse_finite_float, metavar="X", help=description)
    description = "the first random seed (default: %(default)s)"
    add_int_flag(group, "seed", description, type=common.parse_nonnegative_int, default=0)
    description = "train N models at once, with consecutive seeds (default: %(default)s)"
    add_int_flag(group, "seeds", description, default=1)
    group.add_argument("--init_from", metavar="NAME|DIR", help="start from this model's weights")


def _add_loss_flags(group: Any) -> None:
    description = "the weight of the KL terms"
    group.add_argument("--kl_weight", type=parse_finite_float, metavar="X", help=description)
    description = "optimizer steps over which that weight rises from 0"
    add_int_flag(group, "kl_warmup", description, type=common.parse_nonnegative_int)
    description = "the unpenalized KL per drawing step, in nats"
    group.add_argument("--free_bits", type=parse_finite_float, metavar="X", help=description)
    description = "train attention to segment unspaced characters into words; best with --parts"
    group.add_argument("--word_units", action="store_true", help=description)


def _add_model_flags(group: Any) -> None:
    description = "attend to the caption's tokens, use its summary, or ignore it as DRAW does"
    group.add_argument("--conditioning", choices=["align", "summary", "none"], help=description)
    group.add_argument("--pixels", choices=["bernoulli", "logistic"], help="the pixel likelihood")
    description = "a function of the decoder state, or N(0, I) (default: the preset's, or {prior})"
    group.add_argument("--prior", choices=["learned", "standard"], help=description)
    for name, description in _MODEL_SIZE_FLAGS.items():
        add_int_flag(group, name, description, type=int)


def _parse_image_size(text: str) -> tuple[int, int]:
    sides = [common.parse_positive_int(side) for side in re.split("[xX×]", text, maxsplit=1)]
    return sides[0], sides[-1]


def _load_dataset(args: argparse.Namespace, initial_model: "draw.Model | None") -> "draw.Dataset":
    names = "image_size", "grey", "tokens", "no_captions", *inputs.LAYOUT_FLAGS
    options = get_explicit_flags(args, *names)
    if args.data:
        if args.digits or args.no_hold_out:
            raise UserError("--digits and --no_hold_out cannot be combined with --data")
        from lexdraw.draw.training.run_split import resolve_data

        data = inputs.read_data(args, initial_model, **options)
        return resolve_data(data, Directory(args.workdir), initial_model)
    if options:
        raise UserError(f"--{min(options)} requires --data; a preset generates its own images")

    preset = args.preset or (initial_model and initial_model.record.get("preset"))
    if preset == "shapes" and not args.templates:
        return draw.coloured_shapes()
    digits = args.digits or (initial_model and initial_model.require_digits())
    if preset == "binarised_mnist" and not args.templates:
        return draw.load_binarised_mnist(digits or "mnist")
    templates: Any = args.preset
    if args.templates:
        stored = _load_stored_templates(args.workdir)
        templates = draw.Templates.load(args.templates, encoding=args.encoding, stored=stored)
    elif initial_model and not args.preset:  # a resumed run keeps its templates, unchecked
        templates = _load_stored_templates(args.workdir) or draw.Templates(
            initial_model.require_templates().source, f"the templates of {args.init_from}"
        )
    options = {name: v for name, v in (("templates", templates), ("digits", digits)) if v}
    return draw.digit_scenes(**options, hold_out=not args.no_hold_out)


def _load_stored_templates(workdir: str) -> "draw.Templates | None":
    """Returns the templates that the run in `workdir` began with, if it has saved a model."""
    if is_bucket(workdir) or os.path.isfile(Path(workdir, "model.safetensors")):
        with contextlib.suppress(UserError):  # `draw.train` reports a corrupt or unreadable model
            return draw.load_model(workdir).templates
    return None


def _build_config(
    args: argparse.Namespace, data: "draw.Dataset", initial_model: "draw.Model | None"
) -> "draw.ModelConfig":
    settings = {}
    for flag in (*_MODEL_SIZE_FLAGS, "conditioning", "pixels", "prior"):
        field = flag.removeprefix("draw_")
        if getattr(args, flag) is not None:
            settings[field] = getattr(args, flag)
        elif initial_model:
            settings[field] = getattr(initial_model.config, field)
    try:
        return data.model_config(**settings)
    except UserError as error:  # here, `steps` is the model's field and not --steps
        raise UserError(str(error).replace("`steps", "`draw_steps")) from error


def _build_loss(args: argparse.Namespace, data: "draw.Dataset") -> "draw.Loss | None":
    elbo = draw.ElboLoss(**get_explicit_flags(args, "kl_weight", "kl_warmup", "free_bits"))
    if args.word_units:
        return draw.UnitLoss.of(data, bound=elbo)
    return None if elbo == draw.ElboLoss() else elbo


def _load_initial_model(args: argparse.Namespace) -> "draw.Model":
    from lexdraw.draw.training.replaced_models import REPLACED_MODEL, load_stand_in

    stand_in = load_stand_in(Directory(args.workdir)) if args.init_from == REPLACED_MODEL else None
    return stand_in or draw.load_model(args.init_from)


def build_run(args: argparse.Namespace) -> "draw.Run":
    """Returns the run that the flags in `args` describe."""
    initial_model = _load_initial_model(args) if args.init_from else None
    data = _load_dataset(args, initial_model)
    recipe_flags = "epochs", "steps", "batch_size", "learning_rate", "weight_decay"
    return draw.Run(
        data,
        _build_config(args, data, initial_model),
        draw.Recipe.named(args.recipe, data, **get_explicit_flags(args, *recipe_flags)),
        seeds=range(args.seed, args.seed + args.seeds),
        init_from=initial_model,
        loss=_build_loss(args, data),
        kernels=args.kernels,
    )


def _suppress_orbax_logs() -> None:
    """Suppresses the traceback that each Orbax task prints after a failed load or save."""
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    previous_hook = sys.unraisablehook

    def filter_unraisable(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            previous_hook(unraisable)

    sys.unraisablehook = filter_unraisable


def _format_status(status: "draw.Status") -> str:
    fields = [f"{status.images_per_second:,.0f} images/s", f"loss {status.loss:.1f}"]
    if status.validation_loss is not None:
        fields.append(f"validation {status.validation_loss:.1f}")
    if status.skipped:
        fields.append(f"{status.skipped} skipped")
    return ", ".join(fields)


@contextlib.contextmanager
def _report_training(
    step_count: int, is_visible: bool
) -> Iterator[Callable[["draw.Status"], None]]:
    """Yields a `report` callback that updates a progress bar.

    The bar starts at the first report, so its estimate excludes compilation and resumed steps.
    """
    bar_format = "{percentage:3.0f}%|{bar}| step {n}/{total} [{elapsed}<{remaining}{postfix}]"
    options = {"total": step_count, "bar_format": bar_format, "disable": not is_visible}
    with contextlib.ExitStack() as stack:
        bar = None

        def update_bar(status: "draw.Status") -> None:
            nonlocal bar
            if bar is None:
                bar = stack.enter_context(create_tqdm(initial=status.step, **options))
            bar.set_postfix_str(_format_status(status), refresh=False)
            bar.update(status.step - bar.n)

        yield update_bar


def run_train(args: argparse.Namespace) -> None:
    """Train a model. The same command resumes an interrupted run."""
    _suppress_orbax_logs()
    start_time, run = time.monotonic(), build_run(args)
    with _report_training(run.recipe.steps, args.is_lead) as update_bar:
        options = get_explicit_flags(
            args, "checkpoint_every", "checkpoint_seconds", "validate_every"
        )
        record = draw.train(run, args.workdir, report=update_bar, **options).record
    if args.json:
        extra_fields = {"workdir": args.workdir, "skipped_rows": run.data.skipped}
        common.print_json({**record, **extra_fields, "seconds": time.monotonic() - start_time})
        return
    losses = ", ".join(f"{loss:.1f}" for loss in record["validation_loss"])
    steps = f"{record['step']} steps ({sum(record['skipped'])} skipped)"
    print(f"{args.workdir}: {steps}, validation bound {losses} nats")
    if min(best := record.get("best_step", [record["step"]])) < record["step"]:
        print(f"Later steps overfit, so the model is that of step {', '.join(map(str, best))}.")
