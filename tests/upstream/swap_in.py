"""A pytest plug-in that runs scikit-learn's own SVM tests on widemargin's classes."""

import pytest
import sklearn.svm

import widemargin

# docs/compatibility.md carries this list.
EXCEPTIONS = {
    "test_gamma_scale": "reads the private _gamma",
    "test_tweak_params": "writes the private _dual_coef_",
    "test_svc_raises_error_internal_representation": "writes the private _n_support",
    "test_bad_input": "expects sparse rows to be refused after a dense fit",
    "test_probability_raises_futurewarning": "expects probability to be deprecated",
    "test_svc_nusvc_probA_probB_deprecated": "expects probA_ and probB_ to be deprecated",
    "test_svr_errors": "expects a kernel function of the wrong shape to be refused only at prediction",
    "test_custom_kernel_not_array_input": "its kernel function is right only when given the training set twice",
    "test_linear_svm_convergence_warnings": "expects LIBLINEAR's warning on a problem that is solved within the limit",
}

for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"):
    setattr(sklearn.svm, name, getattr(widemargin, name))


def pytest_collection_modifyitems(items):
    for item in items:
        if item.originalname in EXCEPTIONS:
            item.add_marker(pytest.mark.xfail(reason=EXCEPTIONS[item.originalname]))
