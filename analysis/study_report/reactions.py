"""The `reactions` section: EBMs of how the page changes labels and ranks."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from analysis.reporting import charts, phrases
from analysis.reporting.blocks import COUNT_FORMAT, SIGNIFICANCE_COLUMNS, ReportBlock
from analysis.reporting.phrases import TOO_FEW_QUERIES, format_estimate
from analysis.reporting.tables import ResultTable
from analysis.stats import PAIR, Lacking, ebm
from analysis.stats.significance import SIGNIFICANCE_LEVEL
from analysis.study_report.feature_tests import describe_feature, format_footnotes, get_feature_labels
from analysis.study_report.question import ReportContext, ReportQuestion
from analysis.study_report.rankers import link_ranked_pairs
from annotation.formats.errors import join_with_and

QUESTION = ReportQuestion(
    "reactions",
    "Feature effects",
    "Do the same features explain changes of label and of rank?",
    comparison_text="Do label changes go with rank changes from “{first}” to “{second}”?",
)
_SIGN_NAMES = {-1: "Lower", 0: "Same", 1: "Higher"}
_DIRECTION_LINKS = {"Overestimates": "direction=over", "Underestimates": "direction=under"}
_HISTOGRAM_BINS = 30
_TOP_FEATURE_COUNT = 5


def _describe_target(context: ReportContext, model: str) -> str:
    """Return what the model "People" or "Ranker" explains, as the clause after "how"."""
    names = context.data.run_names
    if model == "People":
        return "labels change"
    return "ranks change" if names.is_page_effect else f"ranks change {names.transition}"


def _get_model_labels(context: ReportContext) -> dict[str, str]:
    """Return each model's label for tables and legends."""
    names = context.data.run_names
    ranker = "Ranker" if names.is_page_effect else f"{names.first} to {names.second}"
    return {"People": "Assessors", "Ranker": ranker, "LLM": "LLM"}


def _link_inputs(context: ReportContext, models: dict[str, ebm.FittedEbm]) -> dict[str, str]:
    """Return links to the pairs that `models` were fitted on."""
    links: dict[str, str] = {}
    if "People" in models:
        pairs = context.data.changes.drop_duplicates(PAIR)
        links = context.create_link("labelled", "Pairs with both labels", pairs, "pair") | _DIRECTION_LINKS
    return links | (link_ranked_pairs(context) if "Ranker" in models else {})


def _fit_models(context: ReportContext, adjusted: bool) -> tuple[dict[str, ebm.FittedEbm], str]:
    """Return the models that can be fitted, and a sentence on any that cannot."""
    if adjusted not in context.models:
        rows: dict[str, Callable[[], pd.DataFrame]] = {
            "People": lambda: ebm.build_label_targets(context.data.changes, adjusted=adjusted),
            "Ranker": lambda: ebm.build_rank_targets(context.comparison.rank_changes, adjusted=adjusted),
        }
        models, errors = {}, {}
        for target, make_rows in rows.items():
            try:
                models[target] = ebm.fit_ebm(make_rows(), context.data.pairs)
            except Lacking as error:
                errors[target] = f" There is no model of how {_describe_target(context, target)}. {error}"
        context.models[adjusted] = models, "".join(errors.values())
    models, missing = context.models[adjusted]
    if not models:
        raise Lacking(missing.strip())
    return models, missing


def list_significant_features(model: ebm.FittedEbm) -> list[str]:
    """Return the model's significant features, most important first."""
    rows = model.importances.query("significant")
    return rows.sort_values("importance", ascending=False)["feature"].tolist()


def _correlate_shapes(context: ReportContext, models: dict[str, ebm.FittedEbm]) -> dict[str, float]:
    """Return the correlation of the two models' shapes, for each feature that is significant in both."""
    if len(models) < 2:
        return {}
    label_features, rank_features = map(list_significant_features, models.values())
    correlations = {}
    for feature in [feature for feature in label_features if feature in rank_features]:
        values = context.data.pairs[feature].dropna().to_numpy()
        scores = [model.shapes[feature].evaluate(values)[0] for model in models.values()]
        correlations[feature] = ebm.compute_correlation(*scores)
    return correlations


def present_importances(
    context: ReportContext, models: dict[str, ebm.FittedEbm], prefix: str
) -> tuple[ResultTable, dict[str, charts.ChartSpec]]:
    """Return the table and the figure of the importances of `models`, with `prefix` on their names."""
    names = get_feature_labels(context.data)
    rows = pd.concat(model.importances.assign(model=target) for target, model in models.items())
    rows = rows.assign(name=rows["feature"].map(names), excess=rows["importance"] - rows["floor"])
    rows = rows.sort_values(["model", "importance"], ascending=[True, False], kind="stable")
    rows["sign"] = np.select([rows["trend"] > 0.3, rows["trend"] < -0.3], ["rises", "falls"], "mixed")
    rows["sign"] = rows["sign"].where(rows["significant"])
    rows["model_label"] = rows["model"].map(_get_model_labels(context))
    columns = {"name": ("Feature", ""), "model_label": ("Model", ""), "importance": ("Importance", ".3f")}
    columns |= {"floor": ("Noise floor", ".3f")} | SIGNIFICANCE_COLUMNS | {"sign": ("Shape", "")}
    plotted, name = rows.dropna(subset="importance"), f"{prefix}importances"
    title = "Importance over the noise floor"
    figure = charts.build_dot_plot(plotted, "name", "excess", title, series="model_label")
    return ResultTable(name, rows.drop(columns="excess"), columns), {name: figure} if len(plotted) else {}


@QUESTION.register("What explains the change")
def build_importances_block(context: ReportContext, *, adjusted: bool = False) -> ReportBlock:
    """Report each feature's importance against the noise floor."""
    models, missing = _fit_models(context, adjusted)
    sentences = []
    for target, model in models.items():
        finding = "has no significant association with any feature"
        if significant := list_significant_features(model):
            finding = f"is associated with {join_with_and(map(describe_feature, significant), max_count=3)}"
        sentences.append(f"How {_describe_target(context, target)} {finding}.")
    correlations = _correlate_shapes(context, models)
    patterns = {"the same way": [f for f, r in correlations.items() if r > 0.5]}
    patterns["in opposite ways"] = [f for f, r in correlations.items() if r < -0.5]
    patterns["each in its own way"] = [f for f, r in correlations.items() if not abs(r) > 0.5]
    if correlations:
        actors = "Assessors and the ranker" if context.data.run_names.is_page_effect else "Labels and ranks"
        described = {pattern: list(map(describe_feature, features)) for pattern, features in patterns.items()}
        reactions = [f"{pattern} to {join_with_and(names)}" for pattern, names in described.items() if names]
        sentences.append(f"{actors} react {'; '.join(reactions)}.")
    elif len(models) == 2:
        sentences.append("No feature is significant in both models.")

    prefix = "adjusted_" * adjusted
    return ReportBlock(
        " ".join(sentences) + missing,
        *present_importances(context, models, prefix),
        "A top label or rank can only fall, which can pass for the effect of a feature. These models "
        "explain only what is left once each result's starting label or rank is allowed for."
        if adjusted
        else "Importance is a feature's mean effect on the sign of the change. The floor is the most that "
        "a random feature scored. A significant feature exceeds the floor and also helps on held-out "
        "queries." + format_footnotes(context.data),
        _link_inputs(context, models),
        {f"{prefix}likeness": correlations},
    )


@QUESTION.register("The five most important features")
def build_top_features_block(context: ReportContext) -> ReportBlock:
    """Report the top features of both models side by side, as the paper's Table 4 does."""
    models, _ = _fit_models(context, False)
    names, labels = get_feature_labels(context.data), _get_model_labels(context)
    tables, columns = [], {"rank": ("Rank", "")}
    for target, model in models.items():
        key, heading = ("label", "ΔLabel") if target == "People" else ("rank", "ΔRank")
        top = model.importances.dropna(subset="importance").nlargest(_TOP_FEATURE_COUNT, "importance")
        top = top[["feature", "importance", "significant"]].assign(name=top["feature"].map(names))
        tables.append(top.reset_index(drop=True).add_prefix(f"delta_{key}_"))
        columns[f"delta_{key}_name"] = (f"{heading}: {labels[target]}", "")
        columns[f"delta_{key}_importance"] = ("Importance", ".4f")
        columns[f"delta_{key}_significant"] = ("Significant", "")
    rows = pd.concat(tables, axis=1)
    if rows.empty:
        raise Lacking("No feature varies, so none is more important than another.")
    rows.insert(0, "rank", range(1, len(rows) + 1))
    definitions = {"People": "ΔLabel is the sign of the UTSB label minus the UTS label."}
    definitions["Ranker"] = "ΔRank is +1 where a result rises, and −1 where it falls."
    note = (
        f"{' '.join(definitions[target] for target in models)} Importance is a feature's mean absolute "
        "effect on it in an explainable boosting machine. A significant feature beats every random feature "
        "and also helps on held-out queries."
    )
    return ReportBlock(
        "The order among features that are not significant may be noise.",
        ResultTable("top_features", rows, columns, note=note),
        caption=f"Laid out as Table 4 of the paper. {note}{format_footnotes(context.data)}",
        links=_link_inputs(context, models),
    )


@QUESTION.register("How much it explains")
def build_fit_block(context: ReportContext) -> ReportBlock:
    """Report each model's held-out R²."""
    labels = _get_model_labels(context)
    rows = pd.DataFrame(
        {"model": target, "adjusted": adjusted, "name": labels[target] + ", adjusted" * adjusted}
        | {"pairs": model.pairs}
        | model.fit.to_columns("r2")
        for adjusted in [False, True]
        for target, model in _fit_models(context, adjusted)[0].items()
    )
    findings = [
        f"{format_estimate(row, 'r2', '.1%') if row['r2_low'] > 0 else 'no significant share'} of how "
        f"{_describe_target(context, row['model'])}"
        for _, row in rows[~rows["adjusted"]].iterrows()
    ]
    columns = {"name": ("Model", ""), "pairs": ("Pairs", COUNT_FORMAT), "r2": ("Held-out R²", ".3f")}
    return ReportBlock(
        f"On held-out queries, the features explain {join_with_and(findings)}.",
        ResultTable("fit", rows, columns),
        {"fit": charts.build_dot_plot(rows, "name", "r2", "R² on held-out queries")},
        "At zero a model does no better than the mean, and its shapes are noise. An adjusted model is "
        "measured on what the starting label or rank leaves unexplained. Lines are 95% intervals.",
        _link_inputs(context, _fit_models(context, False)[0]),
    )


def present_shapes(
    context: ReportContext, models: dict[str, ebm.FittedEbm], prefix: str
) -> tuple[ResultTable, dict[str, charts.ChartSpec]]:
    """Return the table and the figures of the shapes of `models`, with `prefix` on their names."""
    names = get_feature_labels(context.data)
    importances = pd.concat(model.importances for model in models.values()).groupby("feature")["importance"]
    steps = []
    for feature in importances.max().dropna().sort_values(ascending=False, kind="stable").index:
        values = context.data.pairs[feature].dropna()
        low, high = values.quantile([0.01, 0.99], interpolation="nearest")
        if low == high or values.nunique() <= _HISTOGRAM_BINS:
            low, high = values.min(), values.max()
        for target in [target for target, model in models.items() if feature in model.shapes]:
            shape = models[target].shapes[feature]
            x = np.array([low, *shape.cuts[(shape.cuts > low) & (shape.cuts < high)], high])
            score, error = shape.evaluate(x)
            band = {"score": score, "score_low": score - error, "score_high": score + error}
            steps.append(pd.DataFrame({"feature": feature, "model": target, "x": x} | band))
    if not steps:
        raise Lacking("No feature varies, so there are no shapes to draw.")
    labels = _get_model_labels(context)
    rows = pd.concat(steps, ignore_index=True)
    rows["model_label"] = rows["model"].map(labels)
    # Bands grow wide where data are scarce, and would flatten every shape if they set the scale.
    y_limit = max(rows["score"].abs().max() + (rows["score_high"] - rows["score"]).median(), 0.01)
    figures = {
        f"{prefix}shape_{feature}": charts.build_shape_plot(
            group, context.data.pairs[feature].dropna(), names[str(feature)], y_limit, list(labels.values())
        )
        for feature, group in rows.assign(model=rows["model_label"]).groupby("feature", sort=False)
    }
    columns = {"feature": ("Feature", ""), "model_label": ("Model", "")}
    columns |= {"x": ("From", "size"), "score": ("Effect", "+.3f")}
    return ResultTable(f"{prefix}shapes", rows, columns, max_rows=0), figures


@QUESTION.register("Each feature's shape")
def build_shapes_block(context: ReportContext, *, adjusted: bool = False) -> ReportBlock:
    """Report each feature's shape function."""
    models, run_names = _fit_models(context, adjusted)[0], context.data.run_names
    table, figures = present_shapes(context, models, "adjusted_" * adjusted)
    return ReportBlock(
        "Above zero, the page raises the label or rank of such results more than it does on average; below "
        "zero, less."
        if run_names.is_page_only
        else f"Above zero, the label rises after the page, or the rank rises {run_names.transition}, more "
        "for such results than on average; below zero, less.",
        table,
        figures,
        "The most important features come first, all on one scale. A band shows how far the shape would "
        "vary from study to study, by five fits on different queries; boosting also flattens weak effects, "
        "which no band shows. Grey bars show where the data lie, without the outer 1%.",
        _link_inputs(context, models),
        folded=adjusted,
        combined_figure=None if adjusted else charts.build_grid(list(figures.values())),
    )


@QUESTION.register("Delta label against delta rank")
def build_label_rank_block(context: ReportContext) -> ReportBlock:
    """Report whether labels and ranks change in the same direction."""
    changes, moves, names = context.data.changes, context.comparison.rank_changes, context.comparison.names
    cells, difference = ebm.compare_label_and_rank_changes(changes, moves)
    rank_scope = ", after the page" if names.is_page_only else f", {names.transition}"
    judgments = changes.merge(moves[PAIR])
    text = f"Too little has changed to tell whether labels and ranks move together. {TOO_FEW_QUERIES}"
    if pd.notna(difference.p):
        verdict = "show no significant association"
        if difference.p < SIGNIFICANCE_LEVEL:
            verdict = f"tend to move {'together' if difference.value > 0 else 'apart'}"
        ranks = "ranks" if names.is_page_effect else f"ranks ({names.transition})"
        text = (
            f"Labels and {ranks} {verdict}: a result whose label rose scores "
            f"{phrases.format_with_interval(difference, '+.2f')} on delta rank against one whose label fell, "
            f"{phrases.format_p_value(difference.p)}."
        )
    cells = cells.assign(label=cells["change"].map(_SIGN_NAMES), rank=cells["move"].map(_SIGN_NAMES))
    matrix = cells.pivot(index="change", columns="rank", values="share").rename(columns=str.lower)
    rows = matrix.assign(name=matrix.index.map(_SIGN_NAMES)).reset_index()
    columns = {name.lower(): (f"Rank {name.lower()}", ".1%") for name in _SIGN_NAMES.values()}
    chart = charts.build_heatmap(cells, ("label", "Label, after the page"), ("rank", f"Rank{rank_scope}"))
    return ReportBlock(
        text,
        ResultTable("label_against_rank", rows, {"name": ("Label", "")} | columns),
        {"label_against_rank": chart},
        "If they always changed together, only the diagonal would be filled. Delta rank is +1 where a result "
        "rose, and −1 where it fell.",
        context.create_link("label_against_rank", "Judgments of ranked pairs", judgments, "judgment"),
        {"link": difference._asdict()},
    )


QUESTION.register("Adjusted for the starting label or rank")(partial(build_importances_block, adjusted=True))
QUESTION.register("Each feature's shape, adjusted")(partial(build_shapes_block, adjusted=True))
