from vqakit.engine.validation import Options, Validation


def Runner(model, data, **options):  # type: ignore
    return Validation(model, data, Options(**options))
