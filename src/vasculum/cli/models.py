import json

from vasculum.cli.options import Json


def models(as_json: Json = False) -> None:
    """List the bundled models, with their outputs and scores.

    Example: vasculum models --json
    """
    from vasculum.models.repository import DEFAULT_MODEL, list_bundled_models, open_bundle

    default = open_bundle(DEFAULT_MODEL)
    bundles = [open_bundle(f"bundled:{name}") for name in list_bundled_models()]
    if as_json:
        records = [
            {"default": bundle == default, "version": bundle.version}
            | bundle.card.model_dump(exclude={"seen"})
            for bundle in bundles
        ]
        print(json.dumps(records, indent=2))
        return
    print(f"{'Model':<26}{'Task':<16}{'Version':<14}Pooled Dice on the test parts, in the field")
    for bundle in bundles:
        card = bundle.card
        name = f"{card.name} (default)" if bundle == default else card.name
        scores = ", ".join(f"{key} {dice:.4f}" for key, dice in card.scores["test"].items())
        print(f"{name:<26}{card.task:<16}{bundle.version:<14}{scores}")
    print(f"\nfast and precise have the outputs {', '.join(default.card.outputs)}.")
    print("arteries-veins and disc are those outputs of fast.")
