from tests.upstream.harness import adopt

globals().update(adopt("sklearn.neural_network.tests.test_mlp"))

EXPECTED_FAILURES = {
    "test_gradient": "calls the private `_loss_grad_lbfgs`",
    "test_learning_rate_warmstart": "reads the private `_optimizer`",
    "test_adaptive_learning_rate": "reads the private `_optimizer`",
}
