find_package(nlohmann_json 3 REQUIRED)

ebb_add_library(ebb_models models COMPONENT
  adapters.cpp
  architectures/common.cpp
  architectures/rotary.cpp
  causal_lm.cpp
  classifier.cpp
  detail/json.cpp
  detail/sampler.cpp
  detail/weights.cpp
  encoder.cpp
  generate.cpp
  kv_cache.cpp
  pretrained.cpp
  tokenizer.cpp
  tokenizers/added_tokens.cpp
  tokenizers/bpe.cpp
  tokenizers/decoders.cpp
  tokenizers/normalizers.cpp
  tokenizers/pattern.cpp
  tokenizers/pipeline.cpp
  tokenizers/post_processors.cpp
  tokenizers/pre_tokenizers.cpp
  tokenizers/precompiled.cpp
  tokenizers/unicode.cpp
  tokenizers/unicode_versions.cpp
  tokenizers/unigram.cpp
  tokenizers/vocabulary.cpp
  tokenizers/word_piece.cpp
)
# These are headers alone, so an installed Ebb does without them.
target_include_directories(ebb_models SYSTEM PRIVATE ${EBB_BOOST_CRC_INCLUDE_DIR})
target_link_libraries(ebb_models PUBLIC ebb::ebb PRIVATE ebb_pcre2 "$<LINK_LIBRARY:ebb_as_needed,ebb_utf8proc>"
  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
ebb_add_cxx_options(ebb_models $<$<CONFIG:Release>:-O1>) # which compiles faster, and the time goes into Ebb's kernels
ebb_merge_sources(ebb_models)
