"""What `breadth.py` times in Python. A feature takes a scale (1 or 10) and a device, and returns its work.

Its docstring gives the usual size. The seeds and inputs here took no part in any tuning.
Run as a script, this times one feature twice, and prints when each call ended.
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FEATURES, ON_A_GPU = {}, set()
SEED = 7001


def feature(interface, gpu=False):
    def register(make):
        name = make.__name__.replace("_", ".", 1)
        FEATURES[name] = interface, make
        ON_A_GPU.update([name] * gpu)
        return make

    return register


def picture_file(scale):
    from PIL import Image, ImageDraw

    side = round(1000 * scale**0.5)
    image = Image.new("RGB", (side, side), "white")
    for share, colour in (0.35, "teal"), (0.2, "orange"):
        ImageDraw.Draw(image).circle((side / 2, side / 2), share * side, colour)
    image.save("picture.png", compress_level=1)
    return "picture.png"


def pairs_file(scale):
    rows = np.random.default_rng(SEED).normal(size=(32 * scale, 2))
    np.savetxt("pairs.csv", rows, delimiter=",", header="on,off", comments="")
    return "pairs.csv"


def text_file(scale):
    Path("text.txt").write_text(
        "".join(f"Line {n * n % 9973} of a naïve text.\n" for n in range(40_000)) * scale
    )
    return "text.txt"


def examples(count):
    from weightbook.memory import streams

    return streams.shuffled(streams.synthetic(SEED, labels=100, train=count // 100, test=1).train, SEED)


def examples_file(count):
    Path("examples.csv").write_text(
        "text,label\n" + "".join(f"{t},{label}\n" for t, label in examples(count))
    )
    return "examples.csv"


def moving(control, values):
    """Work that sets a widget's control to its next value, and returns when the new view has been made."""
    values = itertools.cycle(values)
    return lambda: setattr(control, "value", next(values))


def snail():
    from weightbook import nca

    return nca, nca.load("snail-growing")


@feature("function", gpu=True)
def nca_grow(scale, device):
    """8 seeds, 2,048 steps"""
    nca, w = snail()
    return lambda: nca.grow(w, 2048, range(SEED, SEED + 8 * scale), device=device)


@feature("function", gpu=True)
def nca_evaluate(scale, device):
    """edit 32, 8 seeds"""
    nca, w = snail()
    return lambda: nca.evaluate(nca.ledger(w)[32].weights, w, range(SEED, SEED + 8 * scale), device=device)


@feature("function")
def nca_edits(scale, device):
    """six edits, saved and loaded"""
    nca, w = snail()
    return lambda: [nca.load(nca.save(edit(w), "w.safetensors")) for edit in nca.edits.ALL * scale]


@feature("function")
def nca_load_target(scale, device):
    """1 megapixel"""
    from weightbook import nca

    path = picture_file(scale)
    return lambda: nca.load_target(path)


@feature("function")
def nca_train(scale, device):
    """20 iterations"""
    from weightbook import nca

    target = nca.load_target(picture_file(0.01))
    return lambda: nca.train(target, 20 * scale, seed=SEED, device=device)


@feature("function")
def nca_make_persistent(scale, device):
    """a 72×72 grid"""
    nca, w = snail()
    return lambda: nca.make_persistent(w, seed=SEED, size=round(72 * scale**0.5))


@feature("function")
def nca_make_healing(scale, device):
    """a 72×72 grid, tested to step 1,024"""
    nca, w = snail()
    size, budget = round(72 * scale**0.5), nca.Budget(2, 1, 2, refit_iterations=0, until=1024)
    lasting = nca.make_persistent(w, budget, SEED, size)
    return lambda: nca.make_healing(lasting, w, SEED, size)


@feature("function")
def nca_damage(scale, device):
    """a cut's repair, 8 seeds"""
    nca, _ = snail()
    w = nca.load("snail-regenerating")
    return lambda: nca.damage.recover(w, nca.damage.Wound(), range(8 * scale))


@feature("widget")
def nca_ledger_browser(scale, device):
    """the page of all 36 edits"""
    from weightbook.nca import widgets

    nca, w = snail()
    edits = nca.ledger(w)
    results = dict.fromkeys(edits, nca.evaluate(w, w, [SEED], 256))
    return lambda: [widgets.ledger_browser(w, edits, results, SEED) for _ in range(scale)]


def world(scale):
    from weightbook.plasticity import Config, World

    return World(Config(side=round(96 * scale**0.5), founders=800 * scale), SEED)


@feature("function")
def plasticity_observe(scale, device):
    """800 founders, 400 ticks"""
    from weightbook.plasticity import observe

    return lambda: observe(world(scale), 400, states=100)


@feature("function")
def plasticity_assay(scale, device):
    """300 clones, 600 ticks"""
    from dataclasses import replace

    from weightbook.plasticity import TOXIC, assay

    return lambda: assay(replace(TOXIC, side=round(34 * scale**0.5), founders=300 * scale), SEED)


@feature("function")
def plasticity_save(scale, device):
    """and load 800 organisms"""
    made = world(scale)
    return lambda: (made.save("world.npz"), made.load("world.npz"))


@feature("function")
def plasticity_compare(scale, device):
    """read, test and power of 32 pairs"""
    from weightbook.plasticity import pairs, stats

    path, rule = pairs_file(scale), stats.Analysis(margin=0.1)

    def work():
        on, off = pairs.read_pairs(path)
        return stats.compare(on, off, rule), stats.power(on - off, len(on), 0.1, rule)

    return work


@feature("widget")
def plasticity_LiveWorld(scale, device):
    """a frame of 5 ticks, 800 organisms"""
    from weightbook.plasticity import widgets

    live = widgets.LiveWorld(world(scale))
    return lambda: live.frame(5, selected=0)


def noisy_books(scale):
    from weightbook.lineages import books

    return [books.random_book(SEED, 64 * scale) + 0.1 * books.random_book(n, 64 * scale) for n in range(3)]


@feature("function")
def lineages_consensus(scale, device):
    """3 books of 64 rows"""
    from weightbook import lineages

    some = noisy_books(scale)
    return lambda: lineages.consensus(some)


@feature("function")
def lineages_files(scale, device):
    """a book of 64 rows, 1 MB of text"""
    from weightbook import lineages

    book, text = lineages.save_books("book.safetensors", {"book": noisy_books(scale)[0]}), text_file(scale)
    return lambda: (lineages.load_book(book), lineages.read_text(text))


@feature("function", gpu=True)
def lineages_evolve(scale, device):
    """8 members of width 64, 10 steps"""
    from weightbook import lineages

    corpus, bed = lineages.read_text(text_file(1)), lineages.Bed(64, 2, 32, 16, 10 * scale, 3e-3, 2**10)
    two = [lineages.Lineage("full", germline=True, generations=2)]
    return lambda: lineages.evolve(
        two, bed, [SEED], lineages.Trainer(corpus, tempfile.mkdtemp(dir="."), device)
    )


@feature("function", gpu=True)
def lineages_relays(scale, device):
    """a host of width 96, 10 steps"""
    from weightbook import lineages
    from weightbook.lineages import model, relays

    corpus, bed = lineages.read_text(text_file(1)), lineages.Bed(96, 3, 32, 16, 10 * scale, 3e-3, 2**10)
    host = model.fresh_weights(bed, "aleph", SEED)
    return lambda: relays.train_relays(lambda on: relays.byte_host(host, on), corpus, bed, SEED, None, device)


@feature("widget")
def lineages_family_explorer(scale, device):
    """another member, of 0.16 M weights"""
    from weightbook import lineages
    from weightbook.lineages import training, widgets

    bed = lineages.Bed(*((64, 2, 32) if scale == 1 else (176, 4, 256)), batch=1, steps=1, scored=1)
    corpus, two = lineages.read_text(text_file(1)), [lineages.Lineage("one", generations=2)]
    campaign = lineages.evolve(two, bed, [SEED], lambda recipes, _: training.train_together(recipes, corpus))
    return moving(widgets.family_explorer(campaign).children[1].children[1], [1, 2])


@feature("widget")
def lineages_alignment_stepper(scale, device):
    """a round of 3 books of 64 rows"""
    from weightbook.lineages import widgets

    return moving(widgets.alignment_stepper(noisy_books(scale)).children[0].children[0], [1, 0])


def learnt(budget, lessons):
    from weightbook.memory import BoundedMemory

    memory = BoundedMemory(budget, SEED)
    memory.learn(lessons)
    return memory


@feature("function")
def memory_learn(scale, device):
    """read and learn 15,000 rows, in 23 KB"""
    from weightbook.memory import read_examples

    path = examples_file(15_000 * scale)
    return lambda: learnt(22_947 * scale, read_examples(path))


@feature("function")
def memory_correct(scale, device):
    """and predict, 1,500 calls"""
    from weightbook.memory import BoundedMemory

    lessons, memory = examples(1500 * scale), BoundedMemory(seed=SEED)
    return lambda: [(memory.predict(text), memory.correct(text, label)) for text, label in lessons]


@feature("function")
def memory_save(scale, device):
    """and load 23 KB"""
    memory = learnt(22_947 * scale, examples(15_000))
    return lambda: memory.load(memory.save("memory.wbm"))


@feature("function")
def memory_reader(scale, device):
    """load 23 KB and answer 1,500 texts"""
    from weightbook.memory import reader

    lessons, path = examples(1500 * scale), learnt(22_947 * scale, examples(15_000)).save("memory.wbm")
    return lambda: list(map(reader.load(path).predict, (text for text, _ in lessons)))


@feature("function")
def memory_mend(scale, device):
    """explain, rename and forget, in 23 KB"""
    memory = learnt(22_947 * scale, lessons := examples(15_000))
    return lambda: [memory.explain(lessons[0][0]), memory.rename(memory.labels[0], "x"), memory.forget("x")]


@feature("function")
def memory_organs(scale, device):
    """A0 and the sketch, 100 episodes"""
    from weightbook.memory import organs

    episodes = [organs.Episode.lesson(*example) for example in examples(100 * scale)]
    kinds = organs.Autoencoder, organs.SketchedAutoencoder
    return lambda: [list(map(organs.Agent(kind(), organs.Hypernetwork()).learn, episodes)) for kind in kinds]


@feature("function")
def memory_train_a3(scale, device):
    """15,000 examples, 30 steps"""
    from torch.nn.functional import cross_entropy

    from weightbook.memory import trained

    lessons = examples(15_000 * scale)
    return lambda: trained.train_a3(
        lessons, lambda step: cross_entropy(step.scores, step.truth), SEED, steps=6
    )


@feature("function")
def memory_baselines(scale, device):
    """all three, 15,000 examples"""
    from weightbook.memory import baselines

    lessons, methods = examples(15_000 * scale), (baselines.zipped_episodes, baselines.capped_counts)
    return lambda: [method(lessons, 22_947) for method in (*methods, baselines.chosen_in_batch)]


def teacher(scale):
    from weightbook.memory import streams, trials, widgets

    lessons = examples(15_000 * scale)
    start = trials.assess(streams.Stream("", lessons, [], []), lessons, 22_947 * scale, SEED)
    return widgets.Teacher(start, lessons, "a new query", SEED)


@feature("widget")
def memory_choose_budget(scale, device):
    """another budget, 15,000 examples"""
    slider = teacher(scale).budget
    return moving(slider, [budget for _, budget in slider.options[1:3]])


@feature("widget")
def memory_watch_bytes(scale, device):
    """a step among 500"""
    from weightbook.memory import widgets

    history = {name: {n: {"encoder": n, "names": 9} for n in range(500 * scale)} for name in "abcdef"}
    return moving(
        widgets.watch_bytes(history, examples(500 * scale), 22_947).children[0].children[0], [9, 99]
    )


@feature("widget")
def memory_teach(scale, device):
    """a correction, in 23 KB"""
    widget = teacher(scale)
    widget.meaning.value = "a new label"
    return widget.buttons["Correct"].click


if __name__ == "__main__":
    name, scale, device, report = sys.argv[1:]
    work = FEATURES[name][1](int(scale), device)
    for _ in range(2):
        began = time.time()
        work()
        with Path(report).open("a") as file:
            print(began, time.time(), file=file)
