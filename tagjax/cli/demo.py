"""`tagjax demo`."""

from tagjax.cli.compilation import enable_compilation_cache
from tagjax.cli.quality import print_quality
from tagjax.cli.terminal import print_line, show_progress

_QUERIES = (["tortilla", "lime"], ["noodles", "miso", "tofu"], ["rice", "saffron"])
_TITLE = "Easy lamb korma"


def demo() -> None:
    """Train on built-in synthetic recipes, and show its quality and some suggestions.

    Example: tagjax demo
    """
    import tagjax

    enable_compilation_cache()
    data = tagjax.datasets.sample()
    print_line(f"Learning from {len(data):,} {data.name} with {len(data.tag_names)} tags.")
    with show_progress() as run:
        tagger = tagjax.train(data, run=run)
    print_line()
    print_quality(tagger)
    print_line()
    for tags in _QUERIES:
        print_line(f"{', '.join(tags):<20} -> {', '.join(tagger.suggest(tags).tags)}")
    print_line(f"{_TITLE!r:<20} -> {', '.join(tagger.suggest(title=_TITLE).tags)}")
    print_line()
    print_line("Now with a file of your own (CSV, xlsx, JSON Lines, ...):")
    print_line("  tagjax train items.csv -o items.tagjax")
    print_line("  tagjax suggest items.tagjax --input items.csv -o suggestions.csv")
    print_line("  tagjax apply items.tagjax items.csv -o tagged.csv")
