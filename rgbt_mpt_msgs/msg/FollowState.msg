string IDLE=idle
string SEEN=seen
string PREDICTED=predicted
string LOST=lost

std_msgs/Header header
# The followed person, who keeps this ID when reacquired; 0 for none.
uint64 id
string state
# The number of successful calls of the service `follow`.
uint32 request_count
