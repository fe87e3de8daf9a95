package odc

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/google/uuid"

	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/odc/odcpb"
)

// choice is a request that selects a farm.
type choice interface {
	GetTopology() string
	GetContent() string
	GetScript() string
}

// choose returns the one name that the request has as a word. Its text is never opened or run.
func choose(r choice, names []string) (int, error) {
	texts := slices.DeleteFunc([]string{r.GetTopology(), r.GetContent(), r.GetScript()}, func(text string) bool { return text == "" })
	if len(texts) != 1 {
		return 0, topologyFailed.errorf("give exactly one of topology, content and script")
	}
	var named []string
	for word := range strings.FieldsFuncSeq(texts[0], func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_' }) {
		if slices.Contains(names, word) && !slices.Contains(named, word) {
			named = append(named, word)
		}
	}
	switch len(named) {
	case 0:
		return 0, topologyFailed.errorf("%.200q names none of this server's farms: %s", texts[0], strings.Join(names, ", "))
	case 1:
		return slices.Index(names, named[0]), nil
	}
	return 0, topologyFailed.errorf("the request names several farms: %s", strings.Join(named, ", "))
}

func (c *call) offerFor(r choice) (Offer, farm.Blueprint, error) {
	var names []string
	for _, offer := range c.Offers {
		names = append(names, offer.Name)
	}
	chosen, err := choose(r, names)
	if err != nil {
		return Offer{}, farm.Blueprint{}, err
	}
	blueprint, err := c.Offers[chosen].Blueprint()
	if err != nil {
		err = fault{topologyFailed, err}
	}
	blueprint.Partition, blueprint.Session = c.partition, c.session.id
	return c.Offers[chosen], blueprint, err
}

// saw keeps the farm as a command left it.
func (c *call) saw(view *farm.View, err error) error {
	if view != nil {
		c.view = view
	}
	if c.view != nil && !c.view.Up() {
		c.farm, c.view = nil, nil
	}
	return err
}

func (c *call) bringUp(offer Offer, blueprint farm.Blueprint, goal farm.State) error {
	c.remember(session{id: c.session.id})
	view, err := offer.Up(c.ctx, c.timeLeft(), blueprint, goal)
	if c.session.state = ""; err != nil {
		return err
	}
	return c.saw(view, nil)
}

func (c *call) takeDown() error {
	if c.farm == nil {
		return nil
	}
	return c.saw(c.farm.Down(c.ctx, c.timeLeft()))
}

func (c *call) initialize(r *odcpb.SessionRequest) error {
	switch {
	case r.Sessionid == "":
		if err := c.takeDown(); err != nil {
			return err
		}
		c.session = session{id: uuid.NewString()}
		c.remember(c.session)
	case r.Sessionid != c.session.id:
		return noSuchSession.errorf("the partition has no session %.80q", r.Sessionid)
	}
	return nil
}

func (c *call) requireSession() error {
	if c.session.id == "" {
		return noSuchSession.errorf("the partition has no session: call Initialize or Run")
	}
	return nil
}

func (c *call) submit(*odcpb.ResourceRequest) error {
	c.remark = "Activate gets the nodes that the farm file asks for"
	return c.requireSession()
}

func (c *call) activate(r *odcpb.FarmRequest) error {
	if err := c.requireSession(); err != nil {
		return err
	}
	return c.activateFarm(r)
}

func (c *call) deploy(r *odcpb.DeployRequest) error {
	if c.farm == nil {
		c.session = session{id: uuid.NewString()}
	}
	return c.activateFarm(r)
}

func (c *call) activateFarm(r choice) error {
	if c.farm != nil {
		return notSupported.errorf("the partition already has the farm %s: call Update, or Shutdown first", c.farm.Name)
	}
	offer, blueprint, err := c.offerFor(r)
	if err != nil {
		return err
	}
	return c.bringUp(offer, blueprint, farm.Idle)
}

func (c *call) update(r *odcpb.FarmRequest) error {
	offer, blueprint, err := c.offerFor(r)
	if err := errors.Join(c.requireWholeFarm(""), err); err != nil {
		return err
	}
	if other, err := offer.Record(c.ctx); err != nil {
		return err
	} else if other.Up() && offer.Farm != c.farm {
		return topologyFailed.errorf("farm %s is in use", offer.Name)
	}
	properties := c.view.Properties
	if err := c.do(farm.Reset); err != nil { // which is refused in a run
		return err
	}
	if err := c.takeDown(); err != nil {
		return err
	}
	if err := c.bringUp(offer, blueprint, farm.Ready); err != nil {
		return err
	}
	_, err = offer.Send(c.ctx, c.timeLeft(), farm.SetProperties(properties))
	return err
}

func (c *call) do(command farm.Command) error { return c.saw(c.farm.Do(c.ctx, c.timeLeft(), command)) }

func (c *call) setProperties(r *odcpb.PropertiesRequest) error {
	if err := c.requireWholeFarm(r.Path); err != nil {
		return err
	}
	properties := map[string]string{}
	for _, property := range r.Properties {
		properties[property.Key] = property.Value
	}
	_, err := c.farm.Send(c.ctx, c.timeLeft(), farm.SetProperties(properties))
	return err
}

func (c *call) configure(*odcpb.Selection) error { return c.do(farm.Configure) }
func (c *call) reset(*odcpb.Selection) error     { return c.do(farm.Reset) }

func (c *call) start(r *odcpb.Selection) (err error) {
	number := r.GetRunnr()
	if text, given := c.view.Properties["runNumber"]; given && number == 0 {
		if number, err = strconv.ParseUint(text, 10, 64); err != nil {
			return notSupported.errorf("the property runNumber is %.40q, which is no number", text)
		}
	}
	if number > math.MaxUint32 {
		return notSupported.errorf("the run number %d has more than 32 bits", number)
	}
	return c.do(farm.Start(uint32(number), nil))
}

func (c *call) stop(*odcpb.Selection) error {
	err := c.do(farm.Stop)
	if err == nil && c.view != nil {
		c.remark = c.view.Status().Trouble()
	}
	return err
}

func (c *call) terminate(*odcpb.Selection) error {
	err := c.takeDown()
	if c.farm == nil {
		c.session.state = exiting
		c.remember(c.session)
	}
	return err
}

func (c *call) shutdown(*odcpb.EndRequest) error {
	err := c.takeDown()
	if c.farm == nil {
		c.session.state = ""
		c.remember(session{})
	}
	return err
}
