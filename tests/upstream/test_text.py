from tests.upstream.harness import adopt

globals().update(adopt("sklearn.feature_extraction.tests.test_text"))

_PRIVATE_STOP_CHECK = "calls the private `_check_stop_words_consistency`"
EXPECTED_FAILURES = {
    "test_feature_names": "expects a failed call to set `fixed_vocabulary_`, which makes the vectoriser look fitted",
    "test_tfidf_vectorizer_setter": "expects a message that misspells `use_idf`",
    "test_vectorizer_stop_words_inconsistent": _PRIVATE_STOP_CHECK,
    "test_stop_word_validation_custom_preprocessor[CountVectorizer]": _PRIVATE_STOP_CHECK,
    "test_stop_word_validation_custom_preprocessor[TfidfVectorizer]": _PRIVATE_STOP_CHECK,
    "test_countvectorizer_sort_features_64bit_sparse_indices": "calls the private `_sort_features`",
}
UNRELATED = ["test_hash*", "test_*[*HashingVectorizer*]", "test_strip_accents", "test_to_ascii"]
