"""Docstring passages that several tree models share."""

CLASSIFIER_CRITERION = """\
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce. "log_loss" is another name for "entropy"."""

REGRESSOR_CRITERION = """\
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The impurity that splits reduce. Leaves predict the median under "absolute_error", and otherwise the mean."""

LIMITS = """\
    max_depth : int or None
        The most splits on the way to a leaf.
    min_samples_split : int or float, default=2
        A node with fewer rows is a leaf. A float is a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows that a split may leave on either side. A float is a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight that a split may leave on either side.
    max_features : int, float, {"sqrt", "log2"} or None
        How many features each node draws. A float is a fraction, and None means all. A node keeps drawing
        while all that it drew are constant.
    max_leaf_nodes : int or None, default=None
        If set, the best split anywhere in the tree is made next, until there are this many leaves.
    min_impurity_decrease : float, default=0.0
        The least that a split must lower the whole tree's weighted mean impurity by.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning. Zero prunes nothing.
    random_state : int, RandomState or None, default=None
        Seeds every draw, including the order of features, which settles ties.
    n_jobs : int or None, default=None
        Threads to use. None means every core. The model is the same for any number."""

FEATURES = """\
    monotonic_cst : array-like of shape (n_features,) or None, default=None
        1 if predictions must not fall as the feature rises, -1 if they must not rise, and otherwise 0.
        For one numeric output, or the probability of the second of two classes.
    categorical_features : "from_dtype", array-like or None, default=None
        Columns to split by sets of categories: names, indices or a mask. "from_dtype" picks a data frame's
        category and text columns. A category that `fit` did not see counts as missing."""

CLASS_WEIGHT = """\
    class_weight : dict, list of dict, "balanced" or None, default=None
        Multiplies each row's weight by its class's; one dict for each output. "balanced" evens out the classes."""

CLASSES = """\
    classes_ : ndarray, or a list with one for each output
        The sorted labels.
    n_classes_ : int, or an array with one for each output"""

INPUT_ATTRIBUTES = """\
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the impurity that splits removed.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set if X had column names."""

TABLE_ATTRIBUTES = """\
    categories_ : list or None
        For each feature, its sorted categories, or None if it is numeric. None if all are.
    n_outputs_ : int"""

TREE = f"""\
    splitter : {{"best", "random"}}
        Whether to try every threshold of a feature, or one drawn evenly from its range.
{LIMITS}
{FEATURES}

    Attributes
    ----------
    tree_ : sklearn.tree._tree.Tree
        A read-only copy, for plotting and export. To edit the tree, change a `copy.deepcopy` of it and assign
        that back. A tree with category splits has none.
    max_features_ : int
        The number that `max_features` stands for.
{INPUT_ATTRIBUTES}
{TABLE_ATTRIBUTES}"""
