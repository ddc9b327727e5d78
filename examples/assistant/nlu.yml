nlu:
- intent: transfer
  examples: |
    - Please send [20](amount) to my landlord
    - I want to transfer [75](amount) today
- intent: balance
  examples: |
    - What is my balance?
    - How much money is left?
- intent: confirm
  examples: |
    - Yes, please
    - Go ahead
- intent: out_of_scope
  examples: |
    - Will it rain tomorrow?
    - How much is a ticket to the zoo?
