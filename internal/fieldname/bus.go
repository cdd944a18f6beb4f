package fieldname

// The fields of a message bus, as Morphium names them.
const (
	// Answer holds, in an answer, the _id of its request.
	Answer = "in_answer_to"
	// Consumed holds those who have processed a message.
	Consumed = "processed_by"
)
