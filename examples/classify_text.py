"""Text classification: which part of SciPy does a docstring come from?"""

import inspect
import tempfile

import matplotlib.pyplot as plt
import numpy as np
from scipy import linalg, ndimage, signal, special, stats
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

from skmlx.feature_extraction.text import TfidfVectorizer
from skmlx.linear_model import LogisticRegression
from skmlx.metrics import accuracy_score
from skmlx.naive_bayes import MultinomialNB


def opening(member):
    """The prose before the parameters. Signatures and examples would give the module away."""
    paragraphs = inspect.getdoc(member).partition("Parameters\n")[0].split("\n\n")
    return " ".join(paragraph for paragraph in paragraphs if "=" not in paragraph)[:300]


openings = {
    opening(member): module.__name__.removeprefix("scipy.")
    for module in (linalg, ndimage, signal, special, stats)
    for _, member in inspect.getmembers(module, callable)
    if "Parameters\n" in (inspect.getdoc(member) or "")
}
texts, labels = list(openings), list(openings.values())

vectorizer = TfidfVectorizer(stop_words="english", sublinear_tf=True)
for classifier in (MultinomialNB(alpha=0.1), LogisticRegression(C=30)):
    model = make_pipeline(vectorizer, classifier)
    predicted = cross_val_predict(model, texts, labels)
    print(f"{classifier}: {accuracy_score(labels, predicted):.0%} of {len(texts)} texts right")

model.fit(texts, labels)
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
ConfusionMatrixDisplay.from_predictions(labels, predicted, cmap="Blues", colorbar=False, xticks_rotation=30, ax=left)
left.set_title("Logistic regression, cross-validated")
strongest = np.argsort(-classifier.coef_)[:, :3]
for k, (label, columns) in enumerate(zip(classifier.classes_, strongest, strict=True)):
    right.barh(3 * k + np.arange(3), classifier.coef_[k, columns], label=label)
right.set_yticks(range(strongest.size), vectorizer.get_feature_names_out()[strongest.ravel()])
right.set(title="Each class's strongest words", xlabel="Coefficient", ylim=(strongest.size, -1))
figure.legend(loc="outside right center")
figure.savefig(path := f"{tempfile.mkdtemp()}/classify_text.png")
print("Plot:", path)
