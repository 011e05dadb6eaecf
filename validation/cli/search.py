"""`lpmdp search`."""

from functools import partial
from typing import Annotated, Any

from typer import Argument, Exit, Option

from lpmdp.errors import InputError
from lpmdp.validation.cli import options, output
from lpmdp.validation.cli.certify import SaveOption

_space_option = partial(Option, rich_help_panel="What is searched")
_CLAIM = 'An inequality such as "error <= 2 * horizon * best_error", or theorem10, theorem11 or refined.'
_FEATURES = (
    "The most features. To hold them fixed, give a kind, a file or a function, as for `lpmdp certify`."
)
_MODEL = (
    "Keep the transitions of this model, as for `lpmdp solve`, or of each model from a function of yours."
)
_SOLVER = "A function of yours, whose theta is judged. By default theta is the global minimiser."
_SHRINK = "Stop at the first counterexample and shrink it, or spend the whole budget on the largest share."


def search(
    claim: Annotated[str, Argument(help=_CLAIM)],
    discount: Annotated[
        float | None, options.problem_option(help="The discount. By default 0.95, or the model's own.")
    ] = None,
    p: options.ExponentOption = "auto",
    temperature: Annotated[
        float, options.problem_option(help="The temperature, where 0 is the hard backup.")
    ] = 1.0,
    weights: options.WeightsOption = "uniform",
    solver: Annotated[str, options.problem_option(help=_SOLVER)] = "newton",
    states: Annotated[int, _space_option(help="The most states.")] = 8,
    actions: Annotated[int, _space_option(help="The most actions.")] = 2,
    features: Annotated[str, _space_option(help=_FEATURES)] = "2",
    lookahead: options.LookaheadOption = False,
    also: Annotated[
        str, _space_option(help="Search these too: weights, temperature, or both with a comma.")
    ] = "",
    model: Annotated[str | None, options.model_option(help=_MODEL)] = None,
    keep_rewards: Annotated[
        bool, options.model_option("--keep-rewards", help="Keep the model's rewards too.")
    ] = False,
    layout: options.LayoutOption = None,
    outcome: options.OutcomeOption = None,
    budget: Annotated[int, Option(help="About how many candidates to judge.")] = 12_000,
    shrink: Annotated[bool, Option(help=_SHRINK)] = True,
    files: options.WithOption = None,
    seed: options.SeedOption = 0,
    workers: options.WorkersOption = None,
    save: SaveOption = None,
    json: options.JsonOption = False,
) -> None:
    """Hunt for a small counterexample to a claim, and prove it. Finding one exits with 1."""
    from lpmdp import validation
    from lpmdp.io.formats.writing import check_output
    from lpmdp.validation import catalog
    from lpmdp.validation.user_code.files import find_function, load_functions

    if "," in p:
        raise InputError(f"this command takes one p, not '{p}'")
    if save:
        check_output(save, (model, features, weights, *(files or ())))
    functions, count = load_functions(files), catalog.number_or_word(features.strip())
    source: Any = find_function(model, functions, catalog.MODELS) or model
    if isinstance(source, str) and (layout or outcome):
        source = catalog.build_model(source, discount, seed, layout, outcome).mdp
    with output.working("searching") as say:

        def progress(tried: int, share: float) -> None:
            if shrink and share > 1.00001:
                say(f"shrinking a counterexample, after {tried:,} candidates")
            else:
                say(f"{tried:,} of {budget:,} candidates; the largest share is {share:.5g}")

        found = validation.search(
            claim,
            discount=discount,
            p=catalog.parse_exponents(p)[0],
            temperature=temperature,
            states=states,
            actions=actions,
            features=find_function(features, functions, catalog.FEATURES)
            or (features if isinstance(count, str) else count),
            weights=None if weights == "uniform" else weights,
            solver=options.named_solver(solver, functions),
            model=source,
            lookahead=lookahead,
            also=also,
            keep_rewards=keep_rewards,
            budget=budget,
            shrink=shrink,
            seed=seed,
            workers=workers,
            progress=progress,
        )
    output.print_result(found, json)
    if save:
        found.save(save)
    if found.interrupted:
        raise Exit(output.INTERRUPTED)
    output.exit_if_violated([found.check])
