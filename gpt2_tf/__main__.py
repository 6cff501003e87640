from gpt2_tf.cli import main

main()
