from tests.upstream.harness import adopt

globals().update(adopt("sklearn.inspection._plot.tests.test_plot_partial_dependence"))

SLOW = ["*"]
