# LAMBADA's last word, from the file named by --metadata '{"file": "lambada_test.jsonl"}'.
task: lambada_local
custom_dataset: !function passages.load
test_split: test
output_type: loglikelihood
doc_to_text: context
doc_to_target: last_word
metric_list:
  - {metric: acc, aggregation: mean, higher_is_better: true}
  - {metric: perplexity, aggregation: perplexity, higher_is_better: false}
