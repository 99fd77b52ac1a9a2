from nbfeed.pipelines.checking import check_data
from nbfeed.pipelines.values import CheckOptions


def check_model(x, y, model, loss=None):
    """The report, and the model's picture beside it."""
    return check_data(x, y, CheckOptions(model, loss))
