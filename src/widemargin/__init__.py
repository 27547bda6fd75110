"""Fast support vector machines with a checked optimum: a drop-in for ``sklearn.svm``."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that importing the package costs neither scikit-learn nor Numba.
_HOMES = {
    "SVC": "_estimators.kernel_classifiers",
    "NuSVC": "_estimators.kernel_classifiers",
    "SVR": "_estimators.kernel_regressors",
    "NuSVR": "_estimators.kernel_regressors",
    "OneClassSVM": "_estimators.one_class",
    "LinearSVC": "_estimators.linear",
    "LinearSVR": "_estimators.linear",
    "PegasosClassifier": "_estimators.pegasos",
    "PegasosRegressor": "_estimators.pegasos",
    "StructuredSVM": "_estimators.structured_svm",
    "SVCCV": "_estimators.search",
    "SVRCV": "_estimators.search",
    "TableModel": "_files.tables.model",
    "read_table": "_files.tables.reading",
    "save": "_files.models.archive",
    "load": "_files.models.archive",
    "export": "_files.models.exporting",
    "derive": "_insight.derivation",
    "diagnose": "_insight.diagnosis",
    "explain": "_insight.explanation",
    "report": "_insight.report",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from widemargin._estimators.kernel_classifiers import SVC as SVC
    from widemargin._estimators.kernel_classifiers import NuSVC as NuSVC
    from widemargin._estimators.kernel_regressors import SVR as SVR
    from widemargin._estimators.kernel_regressors import NuSVR as NuSVR
    from widemargin._estimators.linear import LinearSVC as LinearSVC
    from widemargin._estimators.linear import LinearSVR as LinearSVR
    from widemargin._estimators.one_class import OneClassSVM as OneClassSVM
    from widemargin._estimators.pegasos import PegasosClassifier as PegasosClassifier
    from widemargin._estimators.pegasos import PegasosRegressor as PegasosRegressor
    from widemargin._estimators.search import SVCCV as SVCCV
    from widemargin._estimators.search import SVRCV as SVRCV
    from widemargin._estimators.structured_svm import StructuredSVM as StructuredSVM
    from widemargin._files.models.archive import load as load
    from widemargin._files.models.archive import save as save
    from widemargin._files.models.exporting import export as export
    from widemargin._files.tables.model import TableModel as TableModel
    from widemargin._files.tables.reading import read_table as read_table
    from widemargin._insight.derivation import derive as derive
    from widemargin._insight.diagnosis import diagnose as diagnose
    from widemargin._insight.explanation import explain as explain
    from widemargin._insight.report import report as report


def __getattr__(name: str) -> Any:
    if name in ("plot", "structured"):
        return import_module(f"widemargin.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'widemargin' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"widemargin.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
