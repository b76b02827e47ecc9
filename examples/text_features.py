"""Tf-idf weights, word vectors and a tagger, on a toy language."""

import itertools

from sklearn.linear_model import LogisticRegression

from skmlx.feature_extraction.text import TfidfVectorizer, WindowTagger, Word2Vec

animals, foods = ["cat", "dog", "fox", "hen"], ["corn", "fish", "rice", "meat"]
texts = [f"the {animal} eats some {food}" for animal, food in itertools.product(animals, foods)] * 50

textbook = TfidfVectorizer(relative_tf=True, idf_offset=0, smooth_idf=False, norm=None).fit(texts)
weights = textbook.transform(texts[:1])
print(dict(zip(textbook.get_feature_names_out()[weights.indices], weights.data.round(3).tolist(), strict=True)))

embeddings = Word2Vec(16, window=1, sample=0, random_state=0, n_jobs=1).fit(texts)
print(neighbours := embeddings.most_similar("cat", topn=3))
assert {word for word, _ in neighbours} == {"dog", "fox", "hen"}

# The tagger never sees a fox or rice, but their vectors are like those of words that it has seen.
sentences = [["cat", "eats", "corn"], ["fish", "eats", "dog"]]
tags = [["ANIMAL", "O", "FOOD"], ["FOOD", "O", "ANIMAL"]]
tagger = WindowTagger(embeddings, LogisticRegression(), window=0).fit(sentences, tags)
print(found := tagger.predict([["rice", "fox"]]))
assert found == [["FOOD", "ANIMAL"]]
